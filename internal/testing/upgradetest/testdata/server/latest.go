//go:build !first

package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

func addFlags(config *core.Config) {
	flag.Func("secret", "", func(secret string) error {
		config.Secrets = append(config.Secrets, []byte(secret))
		return nil
	})
}

// addRoutes gives a request to core.Do, and not to the middleware, if it asks for that.
func addRoutes(engine *core.Engine, orders http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		then := r.Header.Get("Then")
		if then != "do" && then != "do and fail" {
			orders.ServeHTTP(w, r)
			return
		}
		call := core.Call{Scope: r.Header.Get("Authorization"), Key: r.Header.Get("Idempotency-Key"), Input: []byte("input")}
		result, err := core.Do(r.Context(), engine, call, func(ctx context.Context) (string, error) {
			prepared := prepare(ctx)
			if then == "do and fail" {
				return "", fmt.Errorf("failed%s", prepared)
			}
			recordRun(ctx, call.Key)
			return "by the old server" + prepared, nil
		})
		if err != nil {
			result = err.Error()
		}
		fmt.Fprint(w, result)
	})
}

// prepare is a step whose result has its downstream key.
func prepare(ctx context.Context) string {
	return must(core.Step(ctx, "prepare", func(_ context.Context, key string) (string, error) {
		return ", after a step of the old one with key " + key, nil
	}))
}

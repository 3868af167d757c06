//go:build steps

package main

import (
	"context"
	"errors"
	"strings"

	"github.com/idemkit/idemkit/core"
)

var secrets = [][]byte{[]byte("thirty-two bytes that seal a key")}

// checkout runs two steps. Unless key says "done", the second fails after its call.
func checkout(ctx context.Context, key string) (string, error) {
	reserved, err := core.Step(ctx, "réserve", func(_ context.Context, downstream string) (string, error) {
		note(key, "réserve", downstream)
		return "old", nil
	})
	if err != nil {
		return "", err
	}
	return core.Step(ctx, "charge", func(_ context.Context, downstream string) (string, error) {
		note(key, "charge", downstream)
		if !strings.Contains(key, "done") {
			return "", errors.New("the provider timed out")
		}
		return reserved, nil
	})
}

func init() {
	newWork = func(*core.Engine) func(context.Context, string) (string, error) {
		return func(ctx context.Context, key string) (string, error) {
			if !strings.HasPrefix(key, "steps") {
				return "old", nil
			}
			return checkout(ctx, key)
		}
	}
	fills = append(fills, func() {
		plain, sealed := newHandler(core.Config{}), newHandler(core.Config{Secrets: secrets})
		post(plain, "ana", "steps done")
		post(plain, "ana", "steps half")
		post(plain, "gone", "steps purged")
		post(sealed, "ana", "steps sealed done")
		post(sealed, "ana", "steps sealed half")
		for _, key := range []string{"do done", "do half"} {
			_, _ = core.Do(ctx, newEngine(core.Config{}), core.Call{Scope: "ana", Key: key},
				func(ctx context.Context) (string, error) { return checkout(ctx, key) })
		}
	})
}

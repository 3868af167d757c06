package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
)

// callDo is its own load. It prints what it measured, in place of an address.
func (c *contender) callDo() error {
	var plan load.Plan
	if err := json.Unmarshal([]byte(c.plan), &plan); err != nil {
		return fmt.Errorf("-do: %w", err)
	}
	if c.engine == nil {
		return errors.New("-do needs -middleware sqlite or postgres")
	}
	ctx := context.Background()
	result, err := load.Call(ctx, plan, func(r load.Request) ([]byte, error) {
		call := core.Call{Scope: load.Authorization, Key: string(r.Key()), Input: r.Body()}
		return core.Do(ctx, c.engine, call, func(ctx context.Context) (json.RawMessage, error) { return c.handle(ctx, call.Input) })
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

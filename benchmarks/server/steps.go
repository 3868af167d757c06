package main

import (
	"context"
	"errors"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
)

func (c *contender) takeSteps() {
	steps := new(load.Steps)
	c.check = func() error { return steps.Check(c.runs.Load()) }
	c.before = func(ctx context.Context, _ []byte) error {
		return steps.Take(func(name string, work func() int64) (int64, error) {
			return core.Step(ctx, name, func(context.Context, string) (int64, error) { return work(), nil })
		})
	}
}

// runAsJob takes the steps in a job that stores its input and its answer, as a workflow does.
func (c *contender) runAsJob() {
	c.takeSteps()
	c.job = core.NewJob(c.engine, "steps", func(ctx context.Context, body string) (string, error) {
		if err := c.before(ctx, nil); err != nil {
			return "", err
		}
		return string(load.Answer([]byte(body), c.runs.Add(1))), nil
	})
	stop, closeStore := c.startFinish(), c.close
	c.close = func() error { return errors.Join(stop(), closeStore()) }
}

package steptest_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/steptest"
)

func checkout(ctx context.Context) (last string, err error) {
	for _, name := range []string{"reserve", "charge"} {
		last, err = core.Step(ctx, name, func(context.Context, string) (string, error) {
			fmt.Println("ran", name)
			return name + "d", nil
		})
		if err != nil {
			break
		}
	}
	return last, err
}

func ExampleStopAfter() {
	engine, err := core.New(core.Config{Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	ctx, call := context.Background(), core.Call{Scope: "test", Key: "1"}

	_, err = core.Do(steptest.StopAfter(ctx, "reserve"), engine, call, checkout)
	fmt.Println("stopped:", errors.Is(err, steptest.ErrStopped))
	fmt.Println(core.Do(ctx, engine, call, checkout))
	// Output:
	// ran reserve
	// stopped: true
	// ran charge
	// charged <nil>
}

func ExampleFinish() {
	engine, err := core.New(core.Config{Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	job := core.NewJob(engine, "checkout", func(ctx context.Context, _ string) (string, error) { return checkout(ctx) })
	ctx := context.Background()

	_, err = core.Do(steptest.StopAfter(ctx, "reserve"), engine, core.Call{Scope: "test", Key: "1"},
		func(ctx context.Context) (string, error) { return job.Run(ctx, "tea") })
	fmt.Println("stopped:", errors.Is(err, steptest.ErrStopped))
	fmt.Println(steptest.Finish(ctx, engine))
	// Output:
	// ran reserve
	// stopped: true
	// ran charge
	// <nil>
}

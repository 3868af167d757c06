package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// The client is told 503 and never comes back. The server finishes the order alone.
func ExampleJob() {
	engine, err := core.New(core.Config{Store: memstore.New(), FinishAfter: 10 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	orders := make(chan string, 1)
	checkout := core.NewJob(engine, "checkout", func(ctx context.Context, item string) (string, error) {
		payment, err := core.Step(ctx, "charge", func(ctx context.Context, _ string) (string, error) {
			if !core.Rerun(ctx) {
				return "", errors.New("the provider timed out")
			}
			return "payment 1", nil
		})
		if err != nil {
			return "", err
		}
		order := item + ", with " + payment
		orders <- order
		return order, nil
	})

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		if err := engine.Finish(ctx); err != nil {
			log.Print(err)
		}
	}()

	h := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			order, err := checkout.Run(r.Context(), "tea")
			if err != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
				order = "no order yet"
			}
			fmt.Fprint(w, order)
		}))
	post(h, "first", `{"item":"tea"}`)
	fmt.Println(<-orders)
	// Output:
	// 503 no order yet
	// tea, with payment 1
}

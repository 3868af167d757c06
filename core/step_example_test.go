package core_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// The provider charges the card, and then times out. The retry skips the finished
// step, and asks the provider again with the same key.
func ExampleStep() {
	engine, err := core.New(core.Config{Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	reserve := func(context.Context, string) (int, error) {
		fmt.Println("reserving")
		return 450, nil
	}
	payments := map[string]string{} // the provider's, by idempotency key
	charge := func(key string, cents int) (string, error) {
		if payment, seen := payments[key]; seen {
			return payment, nil
		}
		fmt.Println("charging")
		payments[key] = fmt.Sprintf("paid %d cents", cents)
		return "", errors.New("timed out")
	}
	checkout := func(ctx context.Context) (string, error) {
		cents, err := core.Step(ctx, "reserve", reserve)
		if err != nil {
			return "", err
		}
		return core.Step(ctx, "charge", func(_ context.Context, key string) (string, error) {
			return charge(key, cents)
		})
	}

	h := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer, err := checkout(r.Context())
			if err != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
				answer = err.Error()
			}
			fmt.Fprint(w, answer)
		}))
	post(h, "k", `{}`)
	post(h, "k", `{}`)
	// Output:
	// reserving
	// charging
	// 503 timed out
	// 200 paid 450 cents
}

// A broker delivers one message twice, and then another that has the same id.
func ExampleDo() {
	engine, err := core.New(core.Config{Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	var invoices int
	for _, message := range []string{"bill ann", "bill ann", "bill bob"} {
		call := core.Call{Scope: "billing", Key: "event 1", Input: []byte(message)}
		invoice, err := core.Do(context.Background(), engine, call, func(context.Context) (int, error) {
			invoices++
			return invoices, nil
		})
		switch {
		case errors.Is(err, core.ErrReused):
			fmt.Println("that id belongs to another message")
		case err != nil:
			log.Fatal(err)
		default:
			fmt.Println("invoice", invoice)
		}
	}
	// Output:
	// invoice 1
	// invoice 1
	// that id belongs to another message
}

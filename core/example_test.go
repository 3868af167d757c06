package core_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

// orders returns a handler that counts its runs, behind an engine.
func orders(config core.Config) http.Handler {
	config.Store = memstore.New()
	engine, err := core.New(config)
	if err != nil {
		log.Fatal(err)
	}
	var runs int
	create := func(w http.ResponseWriter, r *http.Request) {
		runs++
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, "order %d, for key %s", runs, core.Key(r.Context()))
	}
	return idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(http.HandlerFunc(create))
}

func post(h http.Handler, key, body string) {
	r := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(body))
	r.Header = http.Header{"Idempotency-Key": {key}, "Authorization": {"Bearer demo"}, "Content-Type": {"application/json"}}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	fmt.Println(w.Code, w.Body)
}

func Example() {
	engine, err := core.New(core.Config{Store: memstore.New(), Policy: core.IETF()})
	if err != nil {
		log.Fatal(err)
	}
	var orders int
	h := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			orders++
			fmt.Fprint(w, "order ", orders)
		}))

	post(h, "first", `{"item":"tea"}`)
	post(h, "first", `{"item":"tea"}`)
	post(h, "second", `{"item":"tea"}`)
	// Output:
	// 200 order 1
	// 200 order 1
	// 200 order 2
}

// A policy starts from a preset, and is edited like any struct.
func ExamplePolicy() {
	policy := core.Rumo()
	policy.MaxKeyLength = 8
	policy.ErrorBody = func(p core.Problem) (string, []byte) { return "text/plain", []byte(p.Code) }
	h := orders(core.Config{Policy: policy})

	post(h, "k", `{"item":"tea"}`)
	post(h, "k", `{"item":"jam"}`)
	post(h, "far too long", `{"item":"tea"}`)
	// Output:
	// 201 order 1, for key k
	// 409 idempotency_key_reused
	// 400 invalid_parameter
}

// Normalize leaves out of the comparison a member that changes with each attempt.
func ExampleCompared() {
	policy := core.IETF()
	policy.Normalize = func(c *core.Compared) {
		var members map[string]json.RawMessage // raw, so that no number is rounded
		if json.Unmarshal(c.Body, &members) != nil {
			return
		}
		delete(members, "sent_at")
		if body, err := json.Marshal(members); err == nil {
			c.Body = body
		}
	}
	h := orders(core.Config{Policy: policy})

	post(h, "k", `{"item":"tea","sent_at":1}`)
	post(h, "k", `{"item":"tea","sent_at":2}`)
	// Output:
	// 201 order 1, for key k
	// 201 order 1, for key k
}

func ExampleEvent() {
	h := orders(core.Config{Observe: func(_ context.Context, e core.Event) {
		fmt.Print(e.Outcome, ": ")
	}})

	post(h, "k", `{}`)
	post(h, "k", `{}`)
	// Output:
	// ran: 201 order 1, for key k
	// replayed: 201 order 1, for key k
}

// Middleware outside ours learns the outcome, here for an access log.
func ExampleResult() {
	inner := orders(core.Config{})
	h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := core.Watch(r.Context())
		inner.ServeHTTP(w, r.WithContext(ctx))
		if event, ok := core.Result(ctx); ok {
			fmt.Print(event.Outcome, ": ")
		}
	})

	post(h, "k", `{}`)
	post(h, "k", `{}`)
	// Output:
	// ran: 201 order 1, for key k
	// replayed: 201 order 1, for key k
}

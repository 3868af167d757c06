// Command stream serves a metered completion, whose words reach the client as they
// are made. It is an ordinary handler behind the middleware. A retry gets the same
// words from the start, even while they still flow, and is not billed again. Each
// Authorization header is an account; nothing checks it.
//
//	curl -N localhost:8080/completions -H 'Authorization: demo' -H 'Idempotency-Key: 1' -d 'one two three'
package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/examples/internal/exampleserver"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	exampleserver.Main("stream.db", func(store *sqlitestore.Store) (http.Handler, error) { return newApp(store, shout) })
}

// model makes the completion of a prompt, word by word.
type model func(ctx context.Context, prompt string, emit func(word string)) error

// shout stands in for a language model.
func shout(_ context.Context, prompt string, emit func(word string)) error {
	for word := range strings.FieldsSeq(prompt) {
		emit(strings.ToUpper(word))
		time.Sleep(300 * time.Millisecond)
	}
	return nil
}

type app struct {
	db    *sql.DB
	model model
}

func newApp(store *sqlitestore.Store, model model) (http.Handler, error) {
	if _, err := store.DB().Exec(`CREATE TABLE IF NOT EXISTS usage (account BLOB NOT NULL, words INTEGER NOT NULL)`); err != nil {
		return nil, err
	}
	engine, err := core.New(core.Config{
		Store:  store,
		Atomic: true,                        // The bill commits with the stored stream.
		Wait:   10 * time.Second,            // A client that reconnects attaches to the stream.
		Policy: core.Policy{Required: true}, // With no key, a response that has begun to flow could not be billed.
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /completions", app{store.JoinedDB(), model}.complete)
	return idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(mux), nil
}

// complete sends one event for each word, and "done" once the completion is billed.
// If the stream breaks off, the client drops what it has, and retries with the same key.
func (a app) complete(w http.ResponseWriter, r *http.Request) {
	prompt, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, "the prompt could not be read", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(event, data string) {
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, data)
		_ = http.NewResponseController(w).Flush()
	}

	ctx, words := r.Context(), 0
	err = a.model(ctx, string(prompt), func(word string) {
		words++
		send("word", word)
	})
	if err == nil { // The bill comes last, because what is sent after a write waits for the commit.
		account := core.HashScope(idemhttp.ByAuthorization(r)) // not the token itself
		_, err = a.db.ExecContext(ctx, `INSERT INTO usage VALUES (?, ?)`, account[:], words)
	}
	if err != nil {
		log.Printf("completion: %q", err)
		core.Discard(ctx) // The status has gone out, so this is how the request fails.
		return
	}
	send("done", "ok")
}

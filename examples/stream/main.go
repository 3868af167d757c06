// Command stream serves a metered completion, whose words reach the client as they
// are made. The middleware would hold them back until it had stored the whole
// response, so this route skips it, and wraps the work in core.Do. A retry gets
// the same text at once, and is not billed again. Each Authorization header is an
// account; nothing checks it.
//
//	curl -N localhost:8080/completions -H 'Authorization: demo' -H 'Idempotency-Key: 1' -d 'one two three'
package main

import (
	"context"
	"database/sql"
	"errors"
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
		time.Sleep(300 * time.Millisecond)
		emit(strings.ToUpper(word))
	}
	return nil
}

type app struct {
	engine *core.Engine
	db     *sql.DB
	model  model
}

func newApp(store *sqlitestore.Store, model model) (http.Handler, error) {
	if _, err := store.DB().Exec(`CREATE TABLE IF NOT EXISTS usage (account BLOB NOT NULL, words INTEGER NOT NULL)`); err != nil {
		return nil, err
	}
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /completions", app{engine, store.JoinedDB(), model}.complete)
	return idemhttp.New(engine, idemhttp.Options{
		Scope: idemhttp.ByAuthorization,
		Skip:  func(r *http.Request) bool { return r.URL.Path == "/completions" }, // Any other route keeps the middleware.
	})(mux), nil
}

// complete sends one event for each word, and "done" once the completion is billed.
// A client that does not get "done" drops what it has, and retries with the same key.
func (a app) complete(w http.ResponseWriter, r *http.Request) {
	prompt, err := io.ReadAll(r.Body)
	call := core.Call{Scope: idemhttp.ByAuthorization(r), Key: r.Header.Get("Idempotency-Key"), Input: prompt}
	if err != nil || call.Scope == "" || call.Key == "" || len(call.Key) > 255 {
		http.Error(w, "send a prompt, your Authorization, and an Idempotency-Key of 1 to 255 bytes", http.StatusBadRequest)
		return
	}
	stream := &events{w: w}
	// The work outlives the request: a client that hung up is the one that will retry.
	words, err := core.Do(context.WithoutCancel(r.Context()), a.engine, call, func(ctx context.Context) (words []string, err error) {
		err = a.model(ctx, string(prompt), func(word string) {
			words = append(words, word)
			stream.send("word", word)
		})
		if err != nil {
			return nil, err
		}
		// The bill commits with the result. It comes last, so that no transaction is open while the words flow.
		account := core.HashScope(call.Scope) // not the token itself
		_, err = a.db.ExecContext(ctx, `INSERT INTO usage VALUES (?, ?)`, account[:], len(words))
		return words, err
	})
	if err != nil {
		stream.fail(err)
		return
	}
	for _, word := range words[stream.sent:] { // all of a replay, and none of a first run
		stream.send("word", word)
	}
	stream.send("done", "ok")
}

// events is a response of server-sent events.
type events struct {
	w    http.ResponseWriter
	sent int
}

// send takes one line of data. It ignores a client that has left or stopped reading.
func (e *events) send(name, data string) {
	control := http.NewResponseController(e.w)
	_ = control.SetWriteDeadline(time.Now().Add(10 * time.Second))
	e.w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(e.w, "event: %s\ndata: %s\n\n", name, data)
	_ = control.Flush()
	e.sent++
}

func (e *events) fail(err error) {
	status, advice := http.StatusServiceUnavailable, "retry with the same key"
	switch {
	case errors.Is(err, core.ErrRunning):
		status = http.StatusConflict
	case errors.Is(err, core.ErrReused):
		status, advice = http.StatusUnprocessableEntity, "this key belongs to another prompt"
	case errors.Is(err, core.ErrResultGone):
		status, advice = http.StatusGone, "this completion was made, but is not kept"
	default:
		log.Printf("completion: %q", err)
	}
	if e.sent > 0 { // The status has gone out.
		e.send("error", advice)
		return
	}
	http.Error(e.w, advice, status)
}

package main

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"sync"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

// onHTTP serves large bodies and large answers. Its handler keeps nothing of a
// body, and builds the whole of its answer in memory.
func (c *contender) onHTTP() http.Handler {
	var arriving sync.WaitGroup
	arriving.Add(c.together)
	var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sum := crc32.NewIEEE()
		body := io.TeeReader(r.Body, sum)
		opening, err := io.ReadAll(io.LimitReader(body, 100))
		answer := bytes.Repeat([]byte(" "), load.AnswerBytes+c.padding)
		run := c.runs.Add(1)
		copy(answer, load.Answer(opening, run))

		// All the requests of a burst are in flight at once, however they are scheduled.
		if run <= uint64(c.together) {
			arriving.Done()
			arriving.Wait()
		}
		if err == nil {
			_, err = io.Copy(io.Discard, body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", jsonType)
		w.Header().Set(load.Checksum, fmt.Sprint(sum.Sum32()))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(answer) // The load checks what arrives.
	})
	if c.engine != nil {
		handler = idemhttp.New(c.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(handler)
	}
	return handler
}

package exampletest

import (
	"bytes"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// freezeAt holds, in the example's environment, the text at which a [freezer] stops it.
const freezeAt = "EXAMPLETEST_FREEZE_AT"

// freezer is the output of the standard logger. A goroutine that logs its text never goes on.
type freezer string

func (text freezer) Write(line []byte) (int, error) {
	n, err := os.Stderr.Write(line)
	if bytes.Contains(line, []byte(text)) {
		time.Sleep(2 * patience) // The kill comes first.
	}
	return n, err
}

// KillAt starts the example, sends r, and kills the example just as it logs text,
// which it must do before it answers.
func (p Program) KillAt(t *testing.T, text string, r Request) {
	t.Helper()
	p.Env = append(slices.Clip(p.Env), freezeAt+"="+text)
	app, failure := p.Serve(t), make(chan error, 1)
	go func() {
		_, err := r.Do(t.Context(), &http.Transport{DisableKeepAlives: true}, app.URL)
		failure <- err
	}()
	app.Await(t, regexp.QuoteMeta(text))
	app.Kill()
	if <-failure == nil {
		t.Fatal("the example answered before it was killed")
	}
}

// Retry is [Process.Send] for a key that a killed process held. Outside Linux
// such a key is still running until its lease ends, so Retry waits for that.
func (p *Process) Retry(t *testing.T, r Request, status int) Response {
	t.Helper()
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		res := p.send(t, r)
		if !strings.Contains(res.Body, "idempotency_key_in_progress") || time.Since(start) > patience {
			r.expect(t, res, status)
			return res
		}
	}
}

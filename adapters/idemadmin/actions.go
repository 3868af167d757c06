package idemadmin

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/idemkit/idemkit/core"
)

const (
	// retryWithin is how long retried work may be tried before it is parked again.
	retryWithin  = time.Hour
	maxFormBytes = 16 << 10
)

// action is a change that an operator can make, with the page's words for it.
type action struct {
	Name, Label, Question, Verb string
	// Follows says what will happen, and Caution what to check first.
	Follows, Caution string
	// Done is shown afterwards. Anyone can write a link that shows it, so it promises nothing.
	Done string
}

var (
	retry = &action{
		Name: "retry", Label: "Retry", Verb: "retry it", Question: "Retry this work?", Done: "Retry requested.",
		Follows: "Its jobs become due now, and a parked key can be resumed by its client, for one hour. Finished steps do not run again.",
		Caution: "A step that was cut short runs again, and so does one that a deploy has renamed. Look it up at the provider first: " +
			"if it took effect and its downstream key is forgotten or has changed, it takes effect twice.",
	}
	retryAll = &action{
		Name: "retry-all", Verb: "retry them all", Question: "Retry every parked job of this name?",
		Follows: "They all become due now, whoever their caller is, and are tried for one hour. Finished steps do not run again.",
		Caution: retry.Caution,
	}
	cancel = &action{
		Name: "cancel", Label: "Cancel", Verb: "cancel it", Question: "Cancel this work for good?", Done: "Cancel requested.",
		Follows: "The key and its unfinished jobs end, and nothing resumes them. A retry is refused, unless a response is already stored.",
		Caution: "Nothing is undone. Once it shows as cancelled, look its steps up at the provider, and only then refund.",
	}
	release = &action{
		Name: "release", Label: "Release", Verb: "release it", Question: "Release this key?", Done: "Release requested.",
		Follows: "Its record, steps and jobs are removed. The next request with this key runs from the start, with new downstream keys.",
		Caution: "Whatever the first request did will happen again. Check first that it had no effect, or that you have undone it.",
	}
	actions = map[string]*action{retry.Name: retry, retryAll.Name: retryAll, cancel.Name: cancel, release.Name: release}
)

// subject is what an action applies to: a key with its jobs or, for retryAll, a job's name.
type subject struct {
	id  core.ID
	job string
}

// A browser rewrites line breaks and invalid UTF-8 in a form, so subjects travel in base64.
var tokens = base64.RawURLEncoding

func keyToken(id core.ID) string  { return tokens.EncodeToString(append(id.Scope[:], id.Key...)) }
func jobToken(name string) string { return tokens.EncodeToString([]byte(name)) }

func parseSubject(a *action, token string) (s subject, err error) {
	raw, err := tokens.DecodeString(token)
	switch n := len(s.id.Scope); {
	case err == nil && a == retryAll && len(raw) > 0:
		return subject{job: string(raw)}, nil
	case err == nil && len(raw) > n:
		return subject{id: core.ID{Scope: core.ScopeHash(raw[:n]), Key: string(raw[n:])}}, nil
	}
	return s, errBadLink
}

// ask returns the view that says what an action will do, above the work that it will do it to.
func (h *handler) ask(ctx context.Context, name, token string) (view, error) {
	a := actions[name]
	if h.options.ReadOnly {
		return view{}, errReadOnly
	}
	s, err := parseSubject(a, token)
	if a == nil || err != nil {
		return view{}, errBadLink
	}
	shown := view{Title: a.Question, Ask: &question{action: a, Token: token, Job: s.job}}
	if a == retryAll {
		return shown, nil
	}
	c, err := h.load(ctx, s.id)
	if err == nil && !slices.Contains(c.Actions, a) {
		err = errMovedOn
	}
	c.Actions, c.ParkedJob = nil, ""
	shown.Cards = []card{c}
	return shown, err
}

// act carries out a confirmed action, and returns the query of the view to show next.
func (h *handler) act(w http.ResponseWriter, r *http.Request) (next url.Values, err error) {
	if h.options.ReadOnly {
		return nil, errReadOnly
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	err = r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, errTooLarge
	}
	a, token := actions[r.PostForm.Get("do")], r.PostForm.Get("id")
	if a == nil || err != nil {
		return nil, errBadLink
	}
	s, err := parseSubject(a, token)
	if err != nil {
		return nil, err
	}

	ctx, logger := r.Context(), slog.With("action", a.Name, "remote_addr", r.RemoteAddr)
	next = url.Values{"id": {token}, "did": {a.Name}}
	if a == retryAll {
		var retried int64
		retried, err = h.admin.RetryParked(ctx, s.job, retryWithin)
		logger, next = logger.With("job", s.job, "retried", retried), url.Values{"retried": {strconv.FormatInt(retried, 10)}}
	} else {
		key, isCall := s.id.CallKey()
		logger, err = logger.With("key", key, "scope_hash", fmt.Sprintf("%x", s.id.Scope), "do", isCall), h.change(ctx, a, s.id)
	}
	if err != nil {
		logger.WarnContext(ctx, "idemkit: an operator's action failed", "error", err)
		return nil, err
	}
	logger.InfoContext(ctx, "idemkit: an operator acted")
	if a == release {
		next.Del("id") // The key has no record left to show.
	}
	return next, nil
}

func (h *handler) change(ctx context.Context, a *action, id core.ID) error {
	switch a {
	case retry:
		return h.admin.Retry(ctx, id, retryWithin)
	case cancel:
		return h.admin.Cancel(ctx, id)
	}
	// Admin.Release takes a finished key too. A form left open while a colleague released
	// the key, and its client ran it, must not let it run a second time.
	c, err := h.load(ctx, id)
	if err != nil {
		return err
	}
	if !slices.Contains(c.Actions, release) {
		return errMovedOn
	}
	return h.admin.Release(ctx, id, false)
}

// Package idemadmin is a web page for the people who support an app. It lists the
// jobs and keys that need a person, finds a key, and retries, cancels or releases it.
//
// The page is one path with no script. Mount it for GET and POST under any prefix,
// outside idemkit's middleware. gin.WrapH, echo.WrapHandler and fiber's
// adaptor.HTTPHandler mount it on those routers.
package idemadmin

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

// Options say who may use the page, and for what.
type Options struct {
	// Authorize is asked about every request, and one that it refuses gets 403. It is
	// required: the page shows every caller's keys, and the inputs of their jobs.
	Authorize func(*http.Request) bool
	// ReadOnly hides retry, cancel and release, and refuses them.
	ReadOnly bool
}

// New returns the page for a SQL store's Admin. It logs each retry, cancel and release
// to [slog.Default], with the request's context. It panics without admin or Authorize.
func New(admin core.Admin, options Options) http.Handler {
	if admin == nil {
		panic("idemadmin: New needs an Admin, such as store.Admin()")
	}
	if options.Authorize == nil {
		panic("idemadmin: Options.Authorize is required, because the page shows every caller's keys and can cancel their work")
	}
	return &handler{admin: admin, options: options}
}

type handler struct {
	admin   core.Admin
	options Options
	origins http.CrossOriginProtection
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	// With no-referrer a browser would send "Origin: null", and its own POSTs would be refused.
	header.Set("Referrer-Policy", "same-origin")

	switch {
	case !h.options.Authorize(r):
		http.Error(w, "You may not use this page.", http.StatusForbidden)
	case h.origins.Check(r) != nil:
		http.Error(w, "This form came from another site, so nothing was changed.", http.StatusForbidden)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		shown, err := h.read(r.Context(), r.URL.Query())
		respond(w, r, shown, err)
	case r.Method == http.MethodPost:
		next, err := h.act(w, r)
		if err != nil {
			respond(w, r, view{}, err)
			return
		}
		// http.Redirect would add the request's path, from which a prefix may have been stripped.
		header.Set("Location", "?"+next.Encode())
		w.WriteHeader(http.StatusSeeOther)
	default:
		header.Set("Allow", "GET, HEAD, POST")
		http.Error(w, "This page takes only GET and POST.", http.StatusMethodNotAllowed)
	}
}

// respond sends shown or, if there is an error, a page that explains it.
func respond(w http.ResponseWriter, r *http.Request, shown view, err error) {
	status := http.StatusOK
	if err != nil {
		why := explain(err)
		if why == errStore {
			slog.ErrorContext(r.Context(), "idemkit: the operator's page could not use the store", "error", err, "fix", "mend the error's cause")
		}
		status, shown = why.status, view{Title: http.StatusText(why.status), Problem: why.text}
	}
	var body bytes.Buffer
	if err := pageTemplate.Execute(&body, shown); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(body.Bytes()) // It fails only if the browser has left.
}

// refusal is an error in an operator's words.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

var (
	errBadLink  = refusal{http.StatusBadRequest, "This link or form is not one that the page made. It may have been cut short."}
	errTooLarge = refusal{http.StatusRequestEntityTooLarge, "This form is larger than any that the page makes."}
	errReadOnly = refusal{http.StatusForbidden, "This page is read-only."}
	errNotFound = refusal{http.StatusNotFound, "This key has no record. It may have expired, or been released."}
	errRunning  = refusal{http.StatusConflict, "A request or a job is running with this key, so nothing was changed. Try again in a moment."}
	errFinished = refusal{http.StatusConflict, "The work has finished, so it was not cancelled. Do not refund it as if it had been."}
	errMovedOn  = refusal{http.StatusConflict, "That no longer applies to this key, so nothing was changed. Look at the key again."}
	errStore    = refusal{http.StatusServiceUnavailable, "The store failed, and the server's log says why. If you asked for a change, look whether it was made."}
)

func explain(err error) refusal {
	if why, ok := errors.AsType[refusal](err); ok {
		return why
	}
	switch {
	case errors.Is(err, core.ErrBadCursor):
		return errBadLink
	case errors.Is(err, core.ErrNotFound):
		return errNotFound
	case errors.Is(err, core.ErrRunning):
		return errRunning
	case errors.Is(err, core.ErrFinished):
		return errFinished
	case errors.Is(err, core.ErrNoJob):
		return errMovedOn
	}
	return errStore
}

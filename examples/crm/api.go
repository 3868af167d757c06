package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"strings"

	"github.com/idemkit/idemkit/core"
)

const (
	apiPrefix = "/api/v1"
	// statusPath is where a client asks what became of a key, or withdraws it.
	statusPath = "/idempotency"
	// accountKey is where each router keeps the caller's account. Idempotency
	// keys are scoped by it, so a retry with another of its tokens still replays.
	accountKey = "account"
)

// api is the app, with no router in it.
type api struct {
	db      *sql.DB // JoinedDB, so a request's writes commit with its stored response
	engine  *core.Engine
	gate    *gate
	metrics http.Handler
}

type route struct {
	method, path string
	handler      handler
}

func (a *api) routes() []route {
	return []route{
		{http.MethodPost, "/contacts", a.paid(a.createContact)},
		{http.MethodGet, "/contacts", a.listContacts},
		{http.MethodGet, "/contacts/:id", a.showContact},
		{http.MethodPatch, "/contacts/:id", a.paid(a.updateContact)},
		{http.MethodDelete, "/contacts/:id", a.paid(a.deleteContact)},
		{http.MethodPost, "/contacts/:id/files", a.paid(a.uploadFile)},
		{http.MethodGet, "/files/:id", a.downloadFile},
		{http.MethodGet, "/usage", a.showUsage},
	}
}

// paid bills a write that succeeds. It runs inside the idempotency middleware, so a replay is free.
func (a *api) paid(write handler) handler {
	return func(ctx context.Context, c call) (reply, error) {
		r, err := write(ctx, c)
		if err == nil {
			_, err = a.db.ExecContext(ctx, `INSERT INTO usage (account, paid_writes) VALUES ($1, 1)
				ON CONFLICT (account) DO UPDATE SET paid_writes = usage.paid_writes + 1`, c.account)
		}
		return r, err
	}
}

func (a *api) showUsage(ctx context.Context, c call) (reply, error) {
	var writes int64
	err := a.db.QueryRowContext(ctx, `SELECT coalesce(max(paid_writes), 0) FROM usage WHERE account = $1`, c.account).Scan(&writes)
	return jsonReply(http.StatusOK, map[string]int64{"paid_writes": writes}), err
}

// call is a request, as any router can describe it.
type call struct {
	account, id, contentType string
	body                     io.Reader
}

// reply is a response, as any router can send it.
type reply struct {
	status int
	header map[string]string
	body   []byte
}

// A handler fails with a *problem, or with an error from the database.
type handler func(context.Context, call) (reply, error)

func (h handler) answer(ctx context.Context, c call) reply {
	r, err := h(ctx, c)
	p, isProblem := errors.AsType[*problem](err)
	switch {
	case err == nil:
		return r
	case isProblem:
	case errors.Is(err, sql.ErrNoRows):
		p = &problem{http.StatusNotFound, "not_found", "Nothing in this account has that id."}
	case strings.Contains(strings.ToLower(err.Error()), "unique constraint"): // as both databases word it
		p = &problem{http.StatusConflict, "duplicate_phone", "Another contact has this phone."}
	default:
		log.Printf("database: %q", err)
		p = &problem{http.StatusServiceUnavailable, "database_unavailable", "The database did not answer. Try again."}
	}
	return p.reply()
}

// problem is an error for the client, in the same form as idemkit's own.
type problem struct {
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
}

func invalidField(detail string) *problem {
	return &problem{http.StatusUnprocessableEntity, "invalid_field", detail}
}

func (p *problem) Error() string { return p.Detail }

func (p *problem) reply() reply {
	r := jsonReply(p.Status, p)
	r.header["Content-Type"] = "application/problem+json"
	return r
}

func jsonReply[T any](status int, value T) reply {
	body, _ := json.Marshal(value) // our types hold only strings and numbers
	return reply{status, map[string]string{"Content-Type": "application/json"}, append(body, '\n')}
}

// readAtMost reads all of r, which the client knows as what.
func readAtMost(r io.Reader, limit int64, what string) ([]byte, error) {
	content, err := io.ReadAll(io.LimitReader(r, limit+1))
	switch {
	case err != nil:
		return nil, &problem{http.StatusBadRequest, "unreadable_body", what + " broke off."}
	case int64(len(content)) > limit:
		return nil, &problem{http.StatusRequestEntityTooLarge, "too_large", what + " is too large."}
	}
	return content, nil
}

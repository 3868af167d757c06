package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

const (
	apiPrefix = "/api/v1"
	// accountKey is where each router keeps the caller's account. Idempotency
	// keys are scoped by it, so a retry with another of its tokens still replays.
	accountKey = "account"
)

// api is the app, with no router in it.
type api struct {
	db      *sql.DB // for reads; writes go through core.Tx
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
		{http.MethodPost, "/contacts", paid(createContact)},
		{http.MethodGet, "/contacts", a.listContacts},
		{http.MethodGet, "/contacts/:id", a.showContact},
		{http.MethodPatch, "/contacts/:id", paid(updateContact)},
		{http.MethodDelete, "/contacts/:id", paid(deleteContact)},
		{http.MethodPost, "/contacts/:id/files", paid(uploadFile)},
		{http.MethodGet, "/files/:id", a.downloadFile},
		{http.MethodGet, "/usage", a.showUsage},
	}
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
	if err == nil {
		return r
	}
	p, ok := errors.AsType[*problem](err)
	if !ok {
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

var errNotFound = &problem{http.StatusNotFound, "not_found", "Nothing in this account has that id."}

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

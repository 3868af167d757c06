package core

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemkit/idemkit/internal/wire"
)

// Engine applies one [Config] to requests. It is cheap, safe for concurrent
// use, and needs no Close.
type Engine struct {
	config Config

	advised    sync.Map     // advice already logged
	lastOutage atomic.Int64 // second of the last outage logged
}

// New returns an engine, or an error that names the field it rejects.
func New(config Config) (*Engine, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("idemkit: %w", err)
	}
	return &Engine{config: config}, nil
}

// Machine connects the engine to the adapters of this module. Programs have no
// use for it, and what it returns is not part of the API.
func (e *Engine) Machine() wire.Machine {
	return wire.Machine{KeyHeader: e.config.Policy.Header, Wants: e.wants, Serve: e.serve}
}

func (e *Engine) wants(method string, hasKey bool) bool {
	return e.config.Atomic || e.keyed(method, hasKey)
}

// keyed reports whether a request is subject to the policy.
func (e *Engine) keyed(method string, hasKey bool) bool {
	p := &e.config.Policy
	return (hasKey || p.Required) && slices.Contains(p.Methods, method)
}

// advise logs a mistake in the app's setup, once.
func (e *Engine) advise(advice string) {
	if _, seen := e.advised.LoadOrStore(advice, true); !seen {
		e.config.Logger.Warn("idemkit: " + advice)
	}
}

// fault logs what went wrong for one key, and what to do about it.
func (e *Engine) fault(what, fix string, id ID, err error) {
	e.config.Logger.Error("idemkit: "+what, slog.String("fix", fix), slog.Any("error", err), id.attr())
}

// attr names a record in the terms that the idemkit command takes.
func (id ID) attr() slog.Attr {
	return slog.Group("", "key", id.Key, "scope_hash", fmt.Sprintf("%x", id.Scope))
}

// outage is fault for what hits every request at once: one line a second.
func (e *Engine) outage(what, fix string, id ID, err error) {
	if now := time.Now().Unix(); e.lastOutage.Swap(now) != now {
		e.fault(what, fix, id, err)
	}
}

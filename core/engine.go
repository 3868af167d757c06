package core

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/txctx"
)

// Engine applies one [Config] to requests, calls of [Do] and jobs. It is cheap,
// safe for concurrent use, and needs no Close.
type Engine struct {
	config Config
	// Each of these is nil unless the config or the store has it.
	ring        *payload.Ring
	atomicStore AtomicStore
	stepStore   StepStore
	jobStore    JobStore
	keyStore    KeyStore

	jobs         jobList
	finishHasRun atomic.Bool
	// missedStop is the latest error of [testhook.MissedStop], for steptest.Finish to return.
	missedStop atomic.Pointer[error]

	backlog    backlog
	advised    sync.Map     // advice already logged
	lastOutage atomic.Int64 // second of the last outage logged
}

// New returns an engine, or an error that names the field it rejects.
func New(config Config) (*Engine, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("idemkit: %w", err)
	}
	ring, err := payload.NewRing(config.Secrets)
	if err != nil {
		return nil, fmt.Errorf("idemkit: Config.Secrets %w", err)
	}
	e := &Engine{config: config, ring: ring}
	e.stepStore, _ = config.Store.(StepStore)
	e.jobStore, _ = config.Store.(JobStore)
	e.keyStore, _ = config.Store.(KeyStore)
	if config.Atomic {
		if err := txctx.CheckGoroutineID(); err != nil {
			return nil, fmt.Errorf("idemkit: %w", err)
		}
		e.atomicStore = config.Store.(AtomicStore)
	}
	return e, nil
}

package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Config configures an [Engine]. Only Store is required; zero means the default.
type Config struct {
	// Store keeps the records. Any number of engines may share one.
	Store Store
	// Policy is the contract with clients. The default is [IETF].
	Policy Policy
	// Lease is how long a dead process holds a key. A live one keeps renewing
	// it, so it does not limit a handler. The default is 30 seconds.
	Lease time.Duration
	// MaxRequestBytes limits the body of a keyed request. The default is 32 MiB.
	MaxRequestBytes int64
	// MaxResponseBytes limits a stored body, the result of a [Step], [Do] or [Job],
	// and a job's input. A larger body is sent once, and a retry gets 410. The
	// default is 8 MiB.
	MaxResponseBytes int64
	// Logger receives faults, each with its fix. The default is [slog.Default].
	Logger *slog.Logger

	// Atomic commits the writes made through [Tx] together with the response.
	// The store must be an [AtomicStore].
	Atomic bool
	// TxTimeout bounds a transaction from its first use. The default is a sixth
	// of Lease, and the most is a third.
	TxTimeout time.Duration
	// RerunAbandoned runs a key again whose process died outside atomic mode. It is for
	// a handler that is safe to repeat, or that checks [Rerun]. By default such a key gets
	// 409, or [ErrOutcomeUnknown], unless it had begun a [Step] or a [Job].
	RerunAbandoned bool
	// RefuseAbandoned gives that 409 whenever an earlier attempt may have had an effect,
	// in atomic mode too: it died, gave up or began a [Step]. A [Job] that fails or is
	// interrupted is parked at once. It is for a provider that takes no key.
	RefuseAbandoned bool
	// Wait is how long a duplicate waits for the first request to end before it
	// gets "still running". The default is not to wait. fetch, axios, got and ky
	// all give up on that 409, so set a few seconds if they are your clients.
	Wait time.Duration
	// FinishAfter is the wait before [Engine.Finish] tries a failed [Job] again. It doubles
	// with each try, up to ten minutes, and varies by a quarter. The default is 10 seconds.
	FinishAfter time.Duration
	// FinishWithin is how long after its start a job, or a plain [Step] that was cut
	// short, may still be tried. Then it is parked. Keep it under the time for which your
	// providers remember a key. The default is 5 hours, as PayPal keeps one for 6.
	FinishWithin time.Duration
	// JobTimeout bounds one attempt at a job, through its context. The default is 5 minutes.
	JobTimeout time.Duration
	// Build names this version of the app's code, in at most 255 bytes. Work that one build
	// began is parked if another would skip its steps. The default is a hash of the
	// executable, so set it only if your code can change while that does not.
	Build string
	// Observe is called once for each [Do], each attempt at a job, and each request
	// that has a key or is refused, on its goroutine. It must be quick and safe for
	// concurrent use.
	Observe func(context.Context, Event)
	// Secrets is a ring of random 32-byte keys that encrypt what is stored. The
	// first seals and all of them open; see docs/reference/secrets.md.
	Secrets [][]byte
}

func (c Config) withDefaults() Config {
	c.Policy = c.Policy.withDefaults()
	c.Lease = cmp.Or(c.Lease, 30*time.Second)
	c.MaxRequestBytes = cmp.Or(c.MaxRequestBytes, 32<<20)
	c.MaxResponseBytes = cmp.Or(c.MaxResponseBytes, 8<<20)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.TxTimeout = cmp.Or(c.TxTimeout, c.Lease/6)
	c.FinishAfter = cmp.Or(c.FinishAfter, 10*time.Second)
	c.FinishWithin = cmp.Or(c.FinishWithin, 5*time.Hour)
	c.JobTimeout = cmp.Or(c.JobTimeout, 5*time.Minute)
	if c.Build == "" {
		c.Build = executableHash()
	}
	return c
}

// maxStoredBytes keeps a response within what one SQL value can carry.
const maxStoredBytes = 512 << 20

// maxBuildBytes is small because the name is stored with every step.
const maxBuildBytes = 255

func (c Config) validate() error {
	_, atomic := c.Store.(AtomicStore)
	switch {
	case c.Store == nil:
		return errors.New("Config.Store is required")
	case c.Lease < time.Millisecond || c.Lease > maxRetention:
		return fmt.Errorf("Config.Lease must be from 1ms to 100 years, not %v", c.Lease)
	case c.MaxRequestBytes < 0:
		return fmt.Errorf("Config.MaxRequestBytes must be positive, not %d", c.MaxRequestBytes)
	case c.MaxResponseBytes < 0 || c.MaxResponseBytes > maxStoredBytes:
		return fmt.Errorf("Config.MaxResponseBytes must be positive and at most 512 MiB, not %d", c.MaxResponseBytes)
	case c.Atomic && !atomic:
		return fmt.Errorf("Config.Atomic needs a store with transactions, such as sqlitestore or pgstore; %T has none", c.Store)
	case c.TxTimeout < 0 || c.TxTimeout > c.Lease/3:
		return fmt.Errorf("Config.TxTimeout must be positive and at most a third of Lease (%v), not %v", c.Lease/3, c.TxTimeout)
	case c.Wait < 0:
		return fmt.Errorf("Config.Wait must not be negative, not %v", c.Wait)
	case c.FinishAfter < 0 || c.FinishAfter > maxRetention:
		return fmt.Errorf("Config.FinishAfter must be positive and at most 100 years, not %v", c.FinishAfter)
	case c.FinishWithin < 0 || c.FinishWithin > maxRetention:
		return fmt.Errorf("Config.FinishWithin must be positive and at most 100 years, not %v", c.FinishWithin)
	case c.JobTimeout < 0 || c.JobTimeout > maxRetention:
		return fmt.Errorf("Config.JobTimeout must be positive and at most 100 years, not %v", c.JobTimeout)
	case len(c.Build) > maxBuildBytes:
		return fmt.Errorf("Config.Build must have at most %d bytes, not %d", maxBuildBytes, len(c.Build))
	case c.RerunAbandoned && c.RefuseAbandoned:
		return errors.New("Config.RerunAbandoned and Config.RefuseAbandoned contradict each other: set at most one")
	}
	return c.Policy.validate()
}

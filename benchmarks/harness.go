package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
)

// harness runs rounds, and owns what they share.
type harness struct {
	settings
	scratch  string
	seeded   map[int]string // files, by their number of keys
	postgres *pgtest.Server
}

// round is one turn of one contender.
type round struct {
	load.Result
	peakMiB, swept, diskPerKey float64
}

func (h *harness) binary() string { return filepath.Join(h.scratch, "server") }

func (h *harness) prepare(ctx context.Context) (err error) {
	if h.profiles != "" {
		if err := os.MkdirAll(h.profiles, 0o750); err != nil {
			return err
		}
	}
	if h.scratch, err = os.MkdirTemp(h.dir, "idemkit-bench"); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, "go", "build", "-o", h.binary(), "github.com/idemkit/idemkit/benchmarks/server").CombinedOutput()
	if err != nil {
		return fmt.Errorf("build the server: %w\n%s", err, out)
	}
	return nil
}

func (h *harness) close() error { return os.RemoveAll(h.scratch) }

func (h *harness) measure(ctx context.Context, s scenario) (err error) {
	// PostgreSQL runs only now, or its background work would slow the other scenarios.
	if slices.ContainsFunc(s.contenders, (*contender).onPostgres) {
		if h.postgres, err = pgtest.Start(); err != nil {
			return err
		}
		defer h.postgres.Close()
	}
	order := slices.Clone(s.contenders)
	for n := 1; n <= h.rounds; n++ {
		for _, c := range order {
			r, err := h.round(ctx, s, c, n)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.rounds = append(c.rounds, r)
			log.Printf("%s, round %d: %s, %.0f requests/s", s.name, n, c.name, r.PerSecond)
		}
		slices.Reverse(order) // so that a drift in the machine's speed favours nobody
	}
	return nil
}

// round gives c a new process and a new database.
func (h *harness) round(ctx context.Context, s scenario, c *contender, n int) (r round, err error) {
	dir, err := os.MkdirTemp(h.scratch, "round")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(dir)
	db, records := filepath.Join(dir, "bench.db"), 0
	switch {
	case c.onPostgres():
		db, err = h.postgres.NewDatabase()
	case c.liveKeys > 0:
		records, r.diskPerKey, err = h.fill(ctx, db, c)
	}
	if err != nil {
		return r, err
	}

	args := []string{"-router", c.router, "-middleware", c.middleware, "-db", db, fmt.Sprint("-insert=", c.insert)}
	if h.profiles != "" && c.ours() {
		name := s.name
		if c.liveKeys > 0 {
			name = fmt.Sprint(name, c.liveKeys)
		}
		args = append(args, "-cpuprofile", filepath.Join(h.profiles, fmt.Sprintf("%s-%d.prof", name, n)))
	}
	srv, err := startServer(ctx, h.binary(), args)
	if err != nil {
		return r, err
	}
	// With more threads the load would spin on the processors that the server needs.
	threads := runtime.GOMAXPROCS(max(1, runtime.NumCPU()/2))
	r.Result, err = load.Run(ctx, load.Plan{Addr: srv.addr, Connections: s.connections, ReplayKeys: s.replayKeys,
		Warmup: h.warmup, Duration: h.duration, Idempotent: c.replays()})
	runtime.GOMAXPROCS(threads)
	if err != nil {
		srv.kill()
		return r, err
	}
	r.peakMiB = srv.peakMiB()
	runs, err := srv.stop()
	switch {
	case err != nil:
		return r, err
	case runs != r.Keys:
		return r, fmt.Errorf("the handler ran %d times for %d keys", runs, r.Keys)
	case c.expiring:
		r.swept, err = countSwept(ctx, db, int64(records)+runs, int64(c.liveKeys)+runs)
	}
	return r, err
}

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/idemkit/idemkit/internal/testing/pgtest"
)

// harness runs rounds, and owns what they share.
type harness struct {
	settings
	scratch  string
	postgres *pgtest.Server
}

func (h *harness) prepare(ctx context.Context, scenarios []scenario) (err error) {
	if h.profiles != "" {
		if err := os.MkdirAll(h.profiles, 0o750); err != nil {
			return err
		}
	}
	if h.scratch, err = os.MkdirTemp(h.dir, "idemkit-bench"); err != nil {
		return err
	}
	if h.built != "" {
		h.built, err = filepath.Abs(h.built)
		return err
	}
	h.built = h.scratch
	return build(ctx, h.built, scenarios)
}

func (h *harness) close() error { return os.RemoveAll(h.scratch) }

func (h *harness) measure(ctx context.Context, s scenario) (err error) {
	// PostgreSQL runs only now, or its background work would slow the other scenarios.
	if s.onPostgres {
		if h.postgres, err = pgtest.Start(); err != nil {
			return err
		}
		defer h.postgres.Close()
	}
	order, rounds := slices.Clone(s.contenders), s.effort.rounds(h.rounds)
	for n := 1; n <= rounds; n++ {
		for _, c := range order {
			r, err := h.round(ctx, s, c, n)
			if err != nil {
				return fmt.Errorf("%s: %w", c.id, err)
			}
			c.rounds = append(c.rounds, r)
			first := s.table.figures[0]
			log.Printf("%s, round %d of %d: %s, %s %s", s.name, n, rounds, c.id, number(first.in(r)), first.name)
		}
		slices.Reverse(order) // so that a drift in the machine's speed favours nobody
	}
	return nil
}

// round gives c a new folder and a new database.
func (h *harness) round(ctx context.Context, s scenario, c *contender, n int) (r round, err error) {
	t := turn{binary: filepath.Join(h.built, c.program.name), args: c.args}
	if t.dir, err = os.MkdirTemp(h.scratch, "round"); err != nil {
		return r, err
	}
	defer os.RemoveAll(t.dir)
	t.db = filepath.Join(t.dir, "bench.db")
	if s.onPostgres {
		if t.db, err = h.postgres.NewDatabase(); err != nil {
			return r, err
		}
	}
	if h.profiles != "" && c.role != peer {
		t.profile = filepath.Join(h.profiles, fmt.Sprintf("%s-%s-%d.prof", s.name, c.id, n))
	}
	return c.play(ctx, t)
}

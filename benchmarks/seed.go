package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
	"github.com/idemkit/idemkit/sqlitestore"
)

// fill makes the store that c starts a round with. The live keys are seeded
// once and copied. Those that expire are added to each copy, so that every
// round sweeps at the same rate however late it runs.
func (h *harness) fill(ctx context.Context, path string, c *contender) (records int, diskPerKey float64, err error) {
	original, ready := h.seeded[c.liveKeys]
	if !ready {
		log.Printf("seeding %d keys", c.liveKeys)
		original = filepath.Join(h.scratch, fmt.Sprintf("%d.db", c.liveKeys))
		// As after a day's traffic, but for the hour in which this run ends.
		if err := seed(ctx, original, sqlitestore.Options{SkipSync: true}, c.liveKeys, time.Hour, 23*time.Hour); err != nil {
			return 0, 0, err
		}
		h.seeded[c.liveKeys] = original
	}
	size, err := copyFile(path, original)
	records = c.liveKeys
	if err == nil && c.expiring {
		// The extra seconds cover this seeding and the server's start.
		window := h.warmup + h.duration + 2*time.Second
		expiring := int(window.Seconds() * float64(h.expiring))
		records += expiring
		err = seed(ctx, path, sqlitestore.Options{Operator: true}, expiring, time.Millisecond, window)
	}
	return records, float64(size) / float64(c.liveKeys), err
}

// seed saves n responses, whose retentions start at least and rise evenly by spread.
func seed(ctx context.Context, path string, options sqlitestore.Options, n int, least, spread time.Duration) (err error) {
	store, err := sqlitestore.Open(path, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(512) // enough to fill each commit
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return seedOne(ctx, store, least+spread/time.Duration(n)*time.Duration(i)) })
	}
	return errors.Join(group.Wait(), ctx.Err())
}

// seedOne leaves a record of the size that the work itself leaves.
func seedOne(ctx context.Context, store core.Store, retention time.Duration) error {
	request := load.NewRequest()
	claim := core.Claim{
		ID:          core.ID{Scope: core.HashScope(load.Authorization), Key: string(request.Key())},
		Fingerprint: sha256.Sum256(request), Owner: rand.Int64() | 1, Lease: time.Minute, Retention: retention,
	}
	if _, err := store.Claim(ctx, claim); err != nil {
		return err
	}
	return store.Save(ctx, claim, payload.EncodeResponse(wire.Response{
		Status: http.StatusCreated, Body: load.Answer(request.Body(), 0),
		Header: []wire.Field{{Name: "Content-Type", Values: []string{"application/json"}}},
	}, claim.Fingerprint[:]))
}

// copyFile syncs the copy, or the round would pay for writing it out.
func copyFile(to, from string) (size int64, err error) {
	src, err := os.Open(from)
	if err != nil {
		return 0, err
	}
	defer src.Close()
	dst, err := os.Create(to)
	if err != nil {
		return 0, err
	}
	size, err = io.Copy(dst, src)
	return size, errors.Join(err, dst.Sync(), dst.Close())
}

// countSwept returns how many of the records that were written are gone. It
// fails if fewer are left than should be live.
func countSwept(ctx context.Context, path string, written, live int64) (float64, error) {
	store, err := sqlitestore.Open(path, sqlitestore.Options{Operator: true})
	if err != nil {
		return 0, err
	}
	defer store.Close()
	stats, err := store.Admin().Stats(ctx)
	if err == nil && stats.Done < live {
		err = fmt.Errorf("the store has %d live records, and should have at least %d", stats.Done, live)
	}
	return float64(written - stats.Done - stats.Expired), err
}

package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// Admin implements [core.Admin] in the SQL that both databases speak. SQLite
// numbers parameters in order of appearance, so $1 must come before $2.
type Admin struct {
	DB *sql.DB
	// Now reads the store's clock, in microseconds since 1970.
	Now func(context.Context) (int64, error)
	// Change commits one statement, and returns the number of rows that it changed.
	Change func(ctx context.Context, query string, args ...any) (int64, error)
	// Settle, if set, returns once every server sees what was just written.
	// erased says that no copy of the old data should remain.
	Settle func(ctx context.Context, erased bool) error
}

// Stats implements [core.Admin].
func (a Admin) Stats(ctx context.Context) (s core.Stats, err error) {
	now, err := a.Now(ctx)
	if err != nil {
		return s, err
	}
	err = a.DB.QueryRowContext(ctx, `SELECT
		count(*) FILTER (WHERE expires > $1 AND lease_until > $1),
		count(*) FILTER (WHERE expires > $1 AND lease_until <= $1),
		count(*) FILTER (WHERE expires > $1 AND lease_until IS NULL),
		count(*) FILTER (WHERE expires <= $1),
		coalesce(sum(length(response)) FILTER (WHERE expires > $1), 0)
		FROM idemkit_records`, now).Scan(&s.Running, &s.Abandoned, &s.Done, &s.Expired, &s.ResponseBytes)
	return s, err
}

// found is a row as it was at now.
type found struct {
	Row
	id  core.ID
	now int64
}

// find yields the unexpired rows that the rest of a WHERE clause selects. Its
// parameters start at $2.
func (a Admin) find(ctx context.Context, clause string, args ...any) iter.Seq2[found, error] {
	return func(yield func(found, error) bool) {
		err := func() error {
			now, err := a.Now(ctx)
			if err != nil {
				return err
			}
			rows, err := a.DB.QueryContext(ctx, `SELECT scope, key, fingerprint, owner, coalesce(lease_until, 0), expires, response
				FROM idemkit_records WHERE expires > $1 `+clause, append([]any{now}, args...)...)
			if err != nil {
				return err
			}
			defer rows.Close()
			for rows.Next() {
				f := found{now: now}
				var scope, fingerprint []byte
				if err := rows.Scan(&scope, &f.id.Key, &fingerprint, &f.Owner, &f.LeaseUntil, &f.Expires, &f.Response); err != nil {
					return err
				}
				copy(f.id.Scope[:], scope)
				copy(f.Fingerprint[:], fingerprint)
				if !yield(f, nil) {
					return nil
				}
			}
			return rows.Err()
		}()
		if err != nil {
			yield(found{}, err)
		}
	}
}

func (f found) entry() core.Entry {
	e := core.Entry{ID: f.id, State: f.State(f.now), Expires: time.UnixMicro(f.Expires), ResponseBytes: len(f.Response)}
	if e.State != core.Done {
		e.LeaseEnds = time.UnixMicro(f.LeaseUntil)
	}
	if len(f.Response) > 0 {
		_, content, _ := payload.Decode(f.Response, f.Fingerprint[:])
		response, err := payload.ParseResponse(content)
		e.Status, e.Damaged = response.Status, err != nil
	}
	return e
}

// List implements [core.Admin].
func (a Admin) List(ctx context.Context) iter.Seq2[core.Entry, error] {
	return func(yield func(core.Entry, error) bool) {
		for f, err := range a.find(ctx, `AND lease_until IS NOT NULL ORDER BY lease_until`) {
			if !yield(f.entry(), err) {
				return
			}
		}
	}
}

// Show implements [core.Admin].
func (a Admin) Show(ctx context.Context, id core.ID) (core.Entry, error) {
	digest := DigestOf(id)
	for f, err := range a.find(ctx, `AND digest = $2`, digest[:]) {
		return f.entry(), err
	}
	return core.Entry{}, core.ErrNotFound
}

// Release implements [core.Admin].
func (a Admin) Release(ctx context.Context, id core.ID, force bool) error {
	now, err := a.Now(ctx)
	if err != nil {
		return err
	}
	digest := DigestOf(id)
	removed, err := a.Change(ctx, `DELETE FROM idemkit_records
		WHERE digest = $1 AND expires > $2 AND (lease_until IS NULL OR lease_until <= $2 OR $3)`, digest[:], now, force)
	if err != nil {
		return err
	}
	if removed > 0 {
		return a.settle(ctx, false)
	}
	if _, err := a.Show(ctx, id); err != nil {
		return err
	}
	return core.ErrRunning
}

// Purge implements [core.Admin]. It reads the whole table but writes in small
// steps, so that servers are not held up.
func (a Admin) Purge(ctx context.Context, scope core.ScopeHash) (purged int64, err error) {
	digests, err := a.answered(ctx, scope)
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(digests, maxBatch) {
		args, marks := []any{[]byte{}}, make([]string, len(batch))
		for i, digest := range batch {
			args, marks[i] = append(args, digest), fmt.Sprintf("$%d", i+2)
		}
		n, err := a.Change(ctx, `UPDATE idemkit_records SET response = $1
			WHERE length(response) > 0 AND digest IN (`+strings.Join(marks, ",")+`)`, args...)
		if purged += n; err != nil {
			return purged, err
		}
	}
	return purged, a.settle(ctx, true)
}

// answered returns the digests of a scope's records that hold a response. Those
// that wait for the sweep are among them: they too are the caller's data.
func (a Admin) answered(ctx context.Context, scope core.ScopeHash) (digests [][]byte, err error) {
	rows, err := a.DB.QueryContext(ctx, `SELECT digest FROM idemkit_records WHERE scope = $1 AND length(response) > 0`, scope[:])
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var digest []byte
		if err := rows.Scan(&digest); err != nil {
			return nil, err
		}
		digests = append(digests, digest)
	}
	return digests, rows.Err()
}

func (a Admin) settle(ctx context.Context, erased bool) error {
	if a.Settle == nil {
		return nil
	}
	return a.Settle(ctx, erased)
}

// CopyTo implements [core.Admin]. Each record keeps its owner, so a second run
// can finish one that the first had only claimed.
func (a Admin) CopyTo(ctx context.Context, dst core.Store) (int64, error) {
	var copied atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for f, err := range a.find(ctx, "") {
		group.Go(func() error {
			if err != nil {
				return err
			}
			wrote, err := f.copyTo(ctx, dst)
			if wrote {
				copied.Add(1)
			}
			return err
		})
	}
	err := group.Wait()
	return copied.Load(), err
}

func (f found) copyTo(ctx context.Context, dst core.Store) (wrote bool, err error) {
	c := core.Claim{
		ID: f.id, Fingerprint: f.Fingerprint, Owner: f.Owner,
		Retention: time.Duration(f.Expires-f.now) * time.Microsecond, Durable: true,
	}
	record, err := dst.Claim(ctx, c)
	if err != nil || record.State == core.Done || f.State(f.now) != core.Done {
		return record.State == core.Claimed, err
	}
	if err = dst.Save(ctx, c, f.Response); errors.Is(err, core.ErrClaimLost) {
		return false, nil // dst has a record of its own
	}
	return err == nil, err
}

// Affected returns the number of rows that a statement changed.
func Affected[Result interface{ RowsAffected() (int64, error) }](result Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

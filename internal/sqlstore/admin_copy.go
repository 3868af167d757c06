package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
)

// copiesAtOnce lets the destination share its commits among records.
const copiesAtOnce = 64

// copier is one run of CopyTo. Each record keeps its owner, and is saved only after
// its steps, so a second run can finish one that the first had only begun.
type copier struct {
	view
	dst core.Store
	// steps is dst, if it keeps steps.
	steps core.StepStore
	// tables is dst's Admin, if it is one of ours. It takes what a [core.Claim] cannot carry.
	tables *Admin
	copied atomic.Int64
}

// history is what a record's copy would otherwise start afresh.
type history struct {
	digest                     Digest
	owner, firstSeen, attempts int64
}

// CopyTo implements [core.Admin].
func (a Admin) CopyTo(ctx context.Context, dst core.Store) (int64, error) {
	c, err := newCopier(ctx, a, dst)
	if err != nil {
		return 0, err
	}
	stepped, histories, err := c.copyPlain(ctx)
	if err == nil {
		err = c.copyStepped(ctx, stepped)
	}
	if err == nil && c.tables != nil {
		err = c.restore(ctx, histories)
	}
	return c.copied.Load(), err
}

func newCopier(ctx context.Context, src Admin, dst core.Store) (c *copier, err error) {
	c = &copier{dst: dst}
	c.steps, _ = dst.(core.StepStore)
	if store, ok := dst.(interface{ Admin() core.Admin }); ok {
		if tables, ok := store.Admin().(Admin); ok {
			if added, err := tables.Schema.ForSteps.IsIn(ctx, tables.DB); err != nil {
				return nil, err
			} else if added {
				c.tables = &tables
			}
		}
	}
	c.view, err = src.view(ctx)
	return c, err
}

// copyPlain copies the records without steps, and returns those with. Their steps
// are read afterwards, since this query may hold the pool's only connection.
func (c *copier) copyPlain(ctx context.Context) (stepped []core.ID, histories []history, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	for f, err := range c.find(ctx, "") {
		histories = append(histories, history{DigestOf(f.id), f.Owner, f.firstSeen, f.attempts})
		// A done record replays without its steps, so only an unfinished one needs them.
		if f.Expires == Never || f.hasStepRows() && (c.steps != nil || f.state != core.Done) {
			stepped = append(stepped, f.id)
			continue
		}
		group.Go(func() error {
			if err != nil {
				return err
			}
			return c.copy(ctx, f, nil)
		})
	}
	return stepped, histories, group.Wait()
}

func (c *copier) copyStepped(ctx context.Context, ids []core.ID) error {
	if len(ids) > 0 && c.steps == nil {
		return fmt.Errorf("idemkit: %d unfinished keys were not copied, because they would repeat their steps: "+
			"the destination, a %T, lacks the methods SaveStep and LoadStep of core.StepStore", len(ids), c.dst)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	for _, id := range ids {
		group.Go(func() error {
			f, steps, err := c.withSteps(ctx, id)
			if errors.Is(err, core.ErrNotFound) {
				return nil // It has expired since.
			} else if err != nil {
				return err
			}
			if f.Expires == Never {
				return c.copyJob(ctx, f, steps)
			}
			return c.copy(ctx, f, steps)
		})
	}
	return group.Wait()
}

func (c *copier) copy(ctx context.Context, f found, steps []storedStep) error {
	claim := core.Claim{
		ID: f.id, Fingerprint: f.Fingerprint, Owner: f.Owner, Route: string(f.route),
		Retention: time.Duration(f.Expires-c.now) * time.Microsecond, Durable: true,
	}
	record, err := c.dst.Claim(ctx, claim)
	if err != nil || record.State == core.Done {
		return err
	}
	err = c.saveSteps(ctx, claim, steps)
	if err == nil && f.state == core.Done {
		err = c.dst.Save(ctx, claim, f.Response)
	}
	if errors.Is(err, core.ErrClaimLost) {
		return nil // dst has a record of its own
	}
	if err == nil && (record.State == core.Claimed || f.state == core.Done) {
		c.copied.Add(1)
	}
	return err
}

// copyJob copies an owed job. Its schedule goes last, so that no server of the
// destination's runs it without its steps.
func (c *copier) copyJob(ctx context.Context, f found, steps []storedStep) error {
	jobs, ok := c.dst.(core.JobStore)
	if !ok {
		return fmt.Errorf("idemkit: an unfinished job was not copied: the destination, a %T, lacks the methods of core.JobStore", c.dst)
	}
	v, err := c.serverView(ctx)
	if err != nil {
		return err
	}
	rows, err := v.within(ctx, f.id, true)
	own := slices.IndexFunc(rows, func(r jobRow) bool { return r.ID == f.id })
	if err != nil || own < 0 {
		return err
	}
	job := rows[own]
	// Until it has its schedule the copy can expire, so that is put well off.
	f.Expires = c.now + max(job.retention, time.Hour).Microseconds()
	if err := c.copy(ctx, f, steps); err != nil || job.Schedule == nil {
		return err
	}
	err = jobs.SaveJob(ctx, core.Claim{ID: f.id, Owner: f.Owner, Retention: job.retention}, job.Seed, *job.Schedule)
	if errors.Is(err, core.ErrClaimLost) {
		return nil // dst has a record of its own
	}
	return err
}

func (c *copier) saveSteps(ctx context.Context, claim core.Claim, steps []storedStep) error {
	var times strings.Builder
	var args []any
	for _, s := range steps {
		if err := c.steps.SaveStep(ctx, claim, s.name, s.payload); err != nil {
			return err
		}
		args = append(args, []byte(s.name))
		fmt.Fprintf(&times, ` WHEN $%d THEN %d`, len(args), s.finished)
	}
	if len(steps) == 0 || c.tables == nil {
		return nil
	}
	digest := DigestOf(claim.ID)
	_, err := c.tables.Change(ctx, fmt.Sprintf(`UPDATE idemkit_steps SET finished = CASE name %s ELSE finished END
		WHERE record = (SELECT %s FROM idemkit_records WHERE digest = $%d)`,
		&times, c.tables.StepsReferTo, len(args)+1), append(args, digest[:])...)
	return err
}

// restore gives each copy its history. A record of dst's own has another owner, and is left alone.
func (c *copier) restore(ctx context.Context, histories []history) error {
	for batch := range slices.Chunk(histories, adminBatch) {
		var digests []Digest
		var firstSeen, attempts strings.Builder
		for _, h := range batch {
			digests = append(digests, h.digest)
			fmt.Fprintf(&firstSeen, ` WHEN %d THEN nullif(%d, 0)`, h.owner, h.firstSeen)
			fmt.Fprintf(&attempts, ` WHEN %d THEN nullif(%d, 0)`, h.owner, h.attempts)
		}
		among, args := withDigests(digests)
		if _, err := c.tables.Change(ctx, fmt.Sprintf(`UPDATE idemkit_records
			SET first_seen = CASE owner %s ELSE first_seen END, attempts = CASE owner %s ELSE attempts END
			WHERE %s`, &firstSeen, &attempts, among), args...); err != nil {
			return err
		}
	}
	return nil
}

package sqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// copiesAtOnce lets the destination share its commits among records.
const copiesAtOnce = 64

// copier is one run of CopyTo. Each record keeps its owner, and gets its state only
// after its steps, so a second run can finish one that the first had only begun.
//
// The marks of released keys stay behind. The destination has a salt of its own, so
// there every key gets downstream keys that it has never had.
type copier struct {
	view
	dst    core.Store
	copied atomic.Int64
}

// CopyTo implements [core.Admin].
func (a Admin) CopyTo(ctx context.Context, dst core.Store) (int64, error) {
	v, err := a.view(ctx)
	if err != nil {
		return 0, err
	}
	c := &copier{view: v, dst: dst}
	stepped, err := c.copyPlain(ctx)
	if err == nil {
		err = c.copyStepped(ctx, stepped)
	}
	return c.copied.Load(), err
}

// copyPlain copies the records without steps, and returns those with. Their steps
// are read afterwards, since this query may hold the pool's only connection.
func (c *copier) copyPlain(ctx context.Context) (stepped []core.ID, err error) {
	_, keepsSteps := c.dst.(core.StepStore)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	for r, err := range c.each(ctx, query{responses: true, wholeTable: true, where: func(*params) string { return `true` }}) {
		// A done record replays without its steps, so only an unfinished one needs them.
		if r.HasSteps && (keepsSteps || r.found != core.Done) {
			stepped = append(stepped, r.id)
			continue
		}
		group.Go(func() error {
			if err != nil {
				return err
			}
			return c.copy(ctx, r, nil)
		})
	}
	return stepped, group.Wait()
}

func (c *copier) copyStepped(ctx context.Context, ids []core.ID) error {
	if _, keepsSteps := c.dst.(core.StepStore); len(ids) > 0 && !keepsSteps {
		return fmt.Errorf("idemkit: %d unfinished keys were not copied, because they would repeat their steps: "+
			"the destination, a %T, lacks the methods SaveStep and LoadStep of core.StepStore", len(ids), c.dst)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(copiesAtOnce)
	for _, id := range ids {
		group.Go(func() error {
			_, r, err := c.one(ctx, id)
			if errors.Is(err, core.ErrNotFound) {
				return nil // It has expired since.
			} else if err != nil {
				return err
			}
			steps, err := c.stepsOf(ctx, r)
			if err != nil {
				return err
			}
			return c.copy(ctx, r, steps)
		})
	}
	return group.Wait()
}

func (c *copier) copy(ctx context.Context, r record, steps []storedStep) error {
	if _, ok := c.dst.(core.JobStore); !ok && r.isOwed() {
		return fmt.Errorf("idemkit: an unfinished job was not copied: the destination, a %T, lacks the methods of core.JobStore", c.dst)
	}
	keys, isKeyStore := c.dst.(core.KeyStore)
	if !isKeyStore && r.State == ParkedKey {
		return fmt.Errorf("idemkit: a parked key was not copied: the destination, a %T, lacks the methods of core.KeyStore", c.dst)
	}
	claim := core.Claim{
		ID: r.id, Fingerprint: r.Fingerprint, Owner: r.Owner, Route: string(r.route), Recovery: r.Recovery,
		Retention: micros(r.KeptUntil - c.now), Durable: true,
	}
	if r.KeptUntil == 0 { // Until it is owed or parked the copy can expire, so that is put well off.
		claim.Retention = max(micros(r.retention), time.Hour)
	}
	if _, ours := tablesOf(c.dst); r.State == Cancelled && isKeyStore && !ours {
		return c.count(keys.Withdraw(ctx, claim), true)
	}
	found, err := c.dst.Claim(ctx, claim)
	if err != nil || found.State == core.Done {
		return err
	}
	for i := 0; i < len(steps) && err == nil; i++ {
		err = c.dst.(core.StepStore).SaveStep(ctx, claim, steps[i].name, steps[i].payload)
	}
	if err == nil {
		err = c.giveState(ctx, claim, r, payloadOf(steps, payload.SeedName))
	}
	return c.count(err, found.State == core.Claimed || r.found == core.Done)
}

// count takes the outcome of one copy. isNew says that no earlier run has counted it.
func (c *copier) count(err error, isNew bool) error {
	if errors.Is(err, core.ErrClaimLost) {
		return nil // dst has a record of its own
	}
	if err == nil && isNew {
		c.copied.Add(1)
	}
	return err
}

// giveState takes the copy of r from open to r's state.
func (c *copier) giveState(ctx context.Context, claim core.Claim, r record, seed []byte) error {
	switch r.State {
	case Open:
		return nil
	case Owed, Parked:
		claim.Retention = micros(r.retention)
		return c.dst.(core.JobStore).SaveJob(ctx, claim, seed, *c.jobRecord(r).Schedule)
	case ParkedKey:
		return c.dst.(core.KeyStore).ParkKey(ctx, claim, string(r.reason))
	case Cancelled, Purged: // No method of a store leads there. Another's store gets a done record with nothing to replay.
		if tables, ok := tablesOf(c.dst); ok {
			changed, err := tables.change(ctx, `UPDATE idemkit_records SET state = $1, lease_ends = NULL
				WHERE digest = $2 AND owner_token = $3 AND state = 'open'`, string(r.State), r.digest[:], r.Owner)
			if changed == 0 {
				return cmp.Or(err, core.ErrClaimLost)
			}
			return nil
		}
	}
	return c.dst.Save(ctx, claim, r.Response)
}

// tablesOf returns the Admin of a store that is one of ours.
func tablesOf(store core.Store) (tables Admin, ok bool) {
	if s, has := store.(interface{ Admin() core.Admin }); has {
		tables, ok = s.Admin().(Admin)
	}
	return tables, ok
}

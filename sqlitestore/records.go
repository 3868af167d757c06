package sqlitestore

import (
	"database/sql/driver"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

const (
	// rowColumns are what parseRow reads, and rowWidth is their number.
	rowColumns = `state, fingerprint, owner_token, coalesce(lease_ends, 0), coalesce(kept_until, 0), response, holder`
	rowWidth   = 7

	selectRecord = `SELECT ` + rowColumns + ` FROM idemkit_records WHERE digest = ?`
	insertRecord = `INSERT OR IGNORE INTO idemkit_records
		(id, digest, scope, key, fingerprint, state, owner_token, lease_ends, kept_until, retention, recovery, first_seen, attempts, route, holder)
		VALUES (?, ?, ?, ?, ?, 'open', ?, ?, ?, ?, ?, ?, 1, ?, ?)`
	deleteRecord = `DELETE FROM idemkit_records WHERE digest = ?`

	// A record that is owed or parked gets no expiry from a lease, and keeps its retention.
	extendLease    = `UPDATE idemkit_records SET lease_ends = ?, kept_until = CASE state WHEN 'open' THEN ? END, recovery = ?, holder = ?`
	takeOverRecord = extendLease + `, retention = CASE state WHEN 'open' THEN ? ELSE retention END,
		fingerprint = ?, owner_token = ?, attempts = coalesce(attempts, 1) + 1, route = ? WHERE digest = ?`

	whileOwned  = ` WHERE digest = ? AND owner_token = ? AND lease_ends IS NOT NULL`
	renewRecord = extendLease + whileOwned
	freeRecord  = `DELETE FROM idemkit_records` + whileOwned
	makeDone    = `UPDATE idemkit_records SET state = 'done', lease_ends = NULL, holder = NULL, reason = NULL,
		kept_until = ?, retention = ?, response = ?`
	// Only a job's save names the column due, so that a key's does not open the indexes of jobs.
	saveKeyRecord = makeDone + whileOwned
	saveJobRecord = makeDone + `, due = NULL` + whileOwned
)

var errDamaged = errors.New("a record is damaged: its columns have the wrong types")

func (w *writer) applyAll(batch []*groupcommit.Op) (err error) {
	for _, op := range batch {
		if op.Result, err = w.apply(&op.Write); err != nil {
			return err
		}
	}
	return nil
}

// apply makes one write. Its error is SQLite's, and spoils the transaction.
func (w *writer) apply(write *groupcommit.Write) (result groupcommit.Result, err error) {
	c, digest, now := &write.Claim, write.Digest[:], w.now()
	leaseEnds, retention := now+c.Lease.Microseconds(), c.Retention.Microseconds()
	var changed int64
	result.NeedsSync = write.Kind != groupcommit.Renew
	switch write.Kind {
	case groupcommit.Claim:
		return w.claim(write, now)
	case groupcommit.SaveStep, groupcommit.CommitStep:
		return w.saveStep(write, now)
	case groupcommit.SaveJob, groupcommit.QueueJob:
		return w.saveJob(write, now)
	case groupcommit.Withdraw:
		return w.withdraw(write, now)
	case groupcommit.ParkKey:
		changed, err = w.parkKey(write)
	case groupcommit.Renew:
		changed, err = w.exec(renewRecord, leaseEnds, leaseEnds+retention, textOrNull(c.Recovery), w.process.Column(), digest, c.Owner)
	case groupcommit.Free:
		changed, err = w.exec(freeRecord, digest, c.Owner)
	case groupcommit.Save:
		save := saveKeyRecord
		if c.ID.Job() != "" {
			save = saveJobRecord
		}
		changed, err = w.exec(save, now+retention, retention, write.Response, digest, c.Owner)
		if changed == 0 && err == nil {
			var r sqlstore.Row
			if r, _, err = w.find(digest, w.process); r.Owner == c.Owner && r.State == sqlstore.Done {
				return result, nil // a repeated Save
			}
		}
	}
	if changed == 0 {
		result.Err = core.ErrClaimLost
	}
	return result, err
}

func textOrNull(recovery core.Recovery) driver.Value {
	if recovery == "" {
		return nil
	}
	return string(recovery)
}

func blobOrNull(text string) driver.Value {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// claim inserts first, because most keys are new.
func (w *writer) claim(write *groupcommit.Write, now int64) (groupcommit.Result, error) {
	c, digest := &write.Claim, write.Digest[:]
	leaseEnds, retention := now+c.Lease.Microseconds(), c.Retention.Microseconds()
	route, recovery := blobOrNull(c.Route), textOrNull(c.Recovery)
	// A claim that is not durable may be lost with the power: its retry is then free to run.
	claimed := groupcommit.Result{Record: core.Record{State: core.Claimed}, NeedsSync: c.Durable}
	id := now + retention
	if c.ID.Job() != "" {
		id = now - aside
	}
	for range 1000 {
		inserted, err := w.exec(insertRecord, id, digest, c.ID.Scope[:], c.ID.Key, c.Fingerprint[:], c.Owner,
			leaseEnds, leaseEnds+retention, retention, recovery, now, route, w.process.Column())
		if inserted > 0 || err != nil {
			return claimed, err
		}
		r, found, err := w.find(digest, w.process)
		switch result, stands := inTheWay(r, write, now); {
		case err != nil:
			return groupcommit.Result{}, err
		case !found: // Another record has this id.
			id += 1 + rand.Int64N(1000)
		case stands:
			return result, nil
		case !r.HasExpired(now):
			_, err := w.exec(takeOverRecord, leaseEnds, leaseEnds+retention, recovery, w.process.Column(),
				retention, c.Fingerprint[:], c.Owner, route, digest)
			return claimed, err
		default:
			if _, err := w.exec(deleteRecord, digest); err != nil {
				return result, err
			}
		}
	}
	return groupcommit.Result{}, errors.New("idemkit_records takes no new row; check it with PRAGMA integrity_check")
}

// inTheWay returns r as the answer to a claim, unless the claim may replace it.
func inTheWay(r sqlstore.Row, claim *groupcommit.Write, now int64) (groupcommit.Result, bool) {
	record := r.Record(now)
	if r.HasExpired(now) || record.State == core.Abandoned && r.Owner == claim.Claim.Replaces {
		return groupcommit.Result{}, false
	}
	// A save is visible a moment before its sync, and its process may die in that moment.
	return groupcommit.Result{Record: record, NeedsSync: record.State == core.Done}, true
}

func (p *preparedConn) find(digest []byte, process wal.ProcessLock) (r sqlstore.Row, found bool, err error) {
	v, err := p.first(rowWidth, selectRecord, digest)
	if v == nil {
		return r, false, err
	}
	r, err = parseRow(v, process)
	return r, err == nil, err
}

// parseRow reads rowColumns. It checks the types, because SQLite stores any value in any column.
func parseRow(v []driver.Value, process wal.ProcessLock) (r sqlstore.Row, err error) {
	var ok [5]bool
	var state string
	state, ok[0] = v[0].(string)
	hash, _ := v[1].([]byte)
	r.Owner, ok[1] = v[2].(int64)
	r.LeaseEnds, ok[2] = v[3].(int64)
	r.KeptUntil, ok[3] = v[4].(int64)
	r.Response, ok[4] = v[5].([]byte)
	ok[4] = ok[4] || v[5] == nil
	if len(hash) != len(r.Fingerprint) || slices.Contains(ok[:], false) {
		return sqlstore.Row{}, errDamaged
	}
	r.State, r.Fingerprint = sqlstore.State(state), [32]byte(hash)
	r.Holder, _ = v[6].(int64)
	r.HolderGone = r.LeaseEnds != 0 && process.Gone(r.Holder)
	return r, nil
}

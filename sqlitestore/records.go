package sqlitestore

import (
	"database/sql/driver"
	"errors"
	"math/rand/v2"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/ownertoken"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

const (
	selectRecord = `SELECT fingerprint, owner, coalesce(lease_until, 0), expires, response, holder
		FROM idemkit_records WHERE digest = ?`
	insertRecord = `INSERT OR IGNORE INTO idemkit_records
		(id, digest, scope, key, fingerprint, owner, lease_until, expires, first_seen, attempts, route, holder)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?, ?)`
	takeOverRecord = `UPDATE idemkit_records SET fingerprint = ?, owner = ?, lease_until = ?, expires = ?,
		attempts = coalesce(attempts, 1) + 1, route = ?, holder = ? WHERE digest = ?`
	deleteRecord = `DELETE FROM idemkit_records WHERE digest = ?`

	whileOwned  = ` WHERE digest = ? AND owner = ? AND lease_until IS NOT NULL`
	renewRecord = `UPDATE idemkit_records SET lease_until = ?, expires = ?, holder = ?` + whileOwned
	saveRecord  = `UPDATE idemkit_records SET lease_until = NULL, expires = ?, response = ?, holder = ?` + whileOwned
	freeRecord  = `DELETE FROM idemkit_records` + whileOwned
)

var errDamaged = errors.New("a record is damaged: its columns have the wrong types")

// row is a record, and what is known of the process that last wrote it.
type row struct {
	sqlstore.Row
	// processGone is set only for a record that is not done.
	processGone bool
}

func (w *writer) applyAll(batch []*groupcommit.Op) (err error) {
	for _, op := range batch {
		if op.Result, err = w.apply(&op.Write); err != nil {
			return err
		}
	}
	return nil
}

// apply makes one write. Its error is SQLite's, and spoils the transaction.
func (w *writer) apply(write *groupcommit.Write) (groupcommit.Result, error) {
	if write.Claim.ID.Job() != "" {
		return w.applyToJob(write, w.now())
	}
	return w.applyToRecord(write, w.now())
}

func (w *writer) applyToRecord(write *groupcommit.Write, now int64) (result groupcommit.Result, err error) {
	c, digest := &write.Claim, write.Digest[:]
	leaseUntil, retention := now+c.Lease.Microseconds(), c.Retention.Microseconds()
	var changed int64
	switch write.Kind {
	case groupcommit.Claim:
		return w.claim(write, now)
	case groupcommit.SaveStep, groupcommit.CommitStep:
		return w.saveStep(write, now)
	case groupcommit.Renew:
		changed, err = w.exec(renewRecord, leaseUntil, leaseUntil+retention, w.process.Column(), digest, c.Owner)
	case groupcommit.Free:
		result.NeedsSync = true
		changed, err = w.exec(freeRecord, digest, c.Owner)
	case groupcommit.Save:
		result.NeedsSync = true
		changed, err = w.exec(saveRecord, now+retention, write.Response, w.process.Column(), digest, c.Owner)
		if changed == 0 && err == nil {
			var r row
			if r, _, err = w.find(digest, w.process); r.Owner == c.Owner {
				return result, nil // a repeated Save
			}
		}
	}
	if changed == 0 {
		result.Err = core.ErrClaimLost
	}
	return result, err
}

// claim inserts first, because most keys are new.
func (w *writer) claim(write *groupcommit.Write, now int64) (groupcommit.Result, error) {
	c, digest := &write.Claim, write.Digest[:]
	leaseUntil, retention := now+c.Lease.Microseconds(), c.Retention.Microseconds()
	var route driver.Value
	if c.Route != "" {
		route = []byte(c.Route)
	}
	// A claim that is not durable may be lost with the power: its retry is then free to run.
	claimed := groupcommit.Result{Record: core.Record{State: core.Claimed}, NeedsSync: c.Durable}
	for id, tries := now+retention, 0; tries < 1000; tries++ {
		inserted, err := w.exec(insertRecord, id, digest, c.ID.Scope[:], c.ID.Key, c.Fingerprint[:], c.Owner,
			leaseUntil, leaseUntil+retention, now, route, w.process.Column())
		if inserted > 0 || err != nil {
			return claimed, err
		}
		r, found, err := w.find(digest, w.process)
		switch result, stands := w.inTheWay(r, write, now); {
		case err != nil:
			return result, err
		case !found: // Another record has this id.
			id += 1 + rand.Int64N(1000)
		case stands:
			return result, nil
		case r.Expires > now:
			_, err := w.exec(takeOverRecord, c.Fingerprint[:], c.Owner, leaseUntil, leaseUntil+retention, route, w.process.Column(), digest)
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
// It does not use the connection, so readers call it too.
func (w *writer) inTheWay(r row, claim *groupcommit.Write, now int64) (groupcommit.Result, bool) {
	state := r.State(now)
	if r.processGone {
		state = core.Abandoned
	}
	switch {
	case state != core.Done && ownertoken.InUse(r.Owner): // whatever the clock has done
		state = core.Running
	case r.Expires <= now, state == core.Abandoned && r.Owner == claim.Claim.Replaces:
		return groupcommit.Result{}, false
	}
	return groupcommit.Result{
		Record: core.Record{State: state, Fingerprint: r.Fingerprint, Owner: r.Owner, Response: r.Response},
		// A save is visible a moment before its sync, and its process may die in that moment.
		NeedsSync: state == core.Done,
	}, true
}

// find checks the types, because SQLite stores any value in any column.
func (p *preparedConn) find(digest []byte, process wal.ProcessLock) (r row, found bool, err error) {
	v, err := p.first(6, selectRecord, digest)
	if v == nil {
		return r, false, err
	}
	var ok [4]bool
	hash, _ := v[0].([]byte)
	r.Owner, ok[0] = v[1].(int64)
	r.LeaseUntil, ok[1] = v[2].(int64)
	r.Expires, ok[2] = v[3].(int64)
	r.Response, ok[3] = v[4].([]byte)
	if len(hash) != len(r.Fingerprint) || !ok[0] || !ok[1] || !ok[2] || !ok[3] && v[4] != nil {
		return row{}, false, errDamaged
	}
	r.Fingerprint = [32]byte(hash)
	id, _ := v[5].(int64)
	r.processGone = r.LeaseUntil != 0 && process.Gone(id)
	return r, true, nil
}

package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/live"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

const (
	selectRecord = `SELECT fingerprint, owner, coalesce(lease_until, 0), expires, response FROM idemkit_records WHERE digest = ?`
	insertRecord = `INSERT OR IGNORE INTO idemkit_records
		(id, digest, scope, key, fingerprint, owner, lease_until, expires, first_seen, attempts, route)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?)`
	takeOverRecord = `UPDATE idemkit_records SET fingerprint = ?, owner = ?, lease_until = ?, expires = ?,
		attempts = coalesce(attempts, 1) + 1, route = ? WHERE digest = ?`
	deleteRecord = `DELETE FROM idemkit_records WHERE digest = ?`

	whileOwned  = ` WHERE digest = ? AND owner = ? AND lease_until IS NOT NULL`
	renewRecord = `UPDATE idemkit_records SET lease_until = ?, expires = ?` + whileOwned
	saveRecord  = `UPDATE idemkit_records SET lease_until = NULL, expires = ?, response = ?` + whileOwned
	freeRecord  = `DELETE FROM idemkit_records` + whileOwned
)

var errDamaged = errors.New("a record is damaged: its columns have the wrong types")

func (w *writer) applyAll(batch []*sqlstore.Op) (err error) {
	for _, op := range batch {
		if op.Result, err = w.apply(&op.Write); err != nil {
			return err
		}
	}
	return nil
}

// apply makes one write. Its error is SQLite's, and spoils the transaction.
func (w *writer) apply(write *sqlstore.Write) (result sqlstore.Result, err error) {
	c, digest, now := &write.Claim, write.Digest[:], w.now()
	leaseUntil, retention := now+c.Lease.Microseconds(), c.Retention.Microseconds()
	var changed int64
	switch write.Kind {
	case sqlstore.Claim:
		return w.claim(c, digest, now)
	case sqlstore.SaveStep, sqlstore.CommitStep:
		return w.saveStep(write, now)
	case sqlstore.Renew:
		changed, err = w.exec(renewRecord, leaseUntil, leaseUntil+retention, digest, c.Owner)
	case sqlstore.Free:
		changed, err = w.exec(freeRecord, digest, c.Owner)
	case sqlstore.Save:
		changed, err = w.exec(saveRecord, now+retention, write.Response, digest, c.Owner)
		if changed == 0 && err == nil {
			var row sqlstore.Row
			if row, _, err = w.find(digest); row.Owner == c.Owner {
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
func (w *writer) claim(c *core.Claim, digest []byte, now int64) (sqlstore.Result, error) {
	leaseUntil, retention := now+c.Lease.Microseconds(), c.Retention.Microseconds()
	var route []byte // NULL if there is none
	if c.Route != "" {
		route = []byte(c.Route)
	}
	for id, tries := now+retention, 0; tries < 1000; tries++ {
		inserted, err := w.exec(insertRecord, id, digest, c.ID.Scope[:], c.ID.Key, c.Fingerprint[:], c.Owner,
			leaseUntil, leaseUntil+retention, now, route)
		if inserted > 0 || err != nil {
			return sqlstore.Result{Record: core.Record{State: core.Claimed}}, err
		}
		row, found, err := w.find(digest)
		switch result, stands := inTheWay(row, c, now); {
		case err != nil:
			return result, err
		case !found: // Another record has this id.
			id += 1 + rand.Int64N(1000)
		case stands:
			return result, nil
		case row.Expires > now:
			_, err := w.exec(takeOverRecord, c.Fingerprint[:], c.Owner, leaseUntil, leaseUntil+retention, route, digest)
			return sqlstore.Result{Record: core.Record{State: core.Claimed}}, err
		default:
			if _, err := w.exec(deleteRecord, digest); err != nil {
				return result, err
			}
		}
	}
	return sqlstore.Result{}, errors.New("idemkit_records takes no new row; check it with PRAGMA integrity_check")
}

// inTheWay returns row as the answer to c, unless c may replace it.
func inTheWay(row sqlstore.Row, c *core.Claim, now int64) (sqlstore.Result, bool) {
	state := row.State(now)
	switch {
	case state != core.Done && live.Has(row.Owner): // whatever the clock has done
		state = core.Running
	case row.Expires <= now, state == core.Abandoned && row.Owner == c.Replaces:
		return sqlstore.Result{}, false
	}
	return sqlstore.Result{
		Record: core.Record{State: state, Fingerprint: row.Fingerprint, Owner: row.Owner, Response: row.Response},
		Left:   time.Duration(row.Expires-now) * time.Microsecond,
	}, true
}

func (w *writer) find(digest []byte) (row sqlstore.Row, found bool, err error) {
	s, err := w.bind(selectRecord, []driver.Value{digest})
	if err != nil {
		return row, false, err
	}
	rows, err := s.QueryContext(context.Background(), w.args)
	if err != nil {
		return row, false, err
	}
	defer rows.Close()
	var v [5]driver.Value
	if err := rows.Next(v[:]); errors.Is(err, io.EOF) {
		return row, false, nil
	} else if err != nil {
		return row, false, err
	}
	row, err = toRow(v[0], v[1], v[2], v[3], v[4])
	return row, true, err
}

// read answers a claim from a reader, when the writer is busy.
func (s *Store) read(w sqlstore.Write) (sqlstore.Result, bool) {
	now := s.now() // before the read, or a lease renewed in between would seem over
	var v [5]any
	if s.lookup.QueryRow(w.Digest[:]).Scan(&v[0], &v[1], &v[2], &v[3], &v[4]) != nil {
		return sqlstore.Result{}, false // If it is a fault, the writer will meet it too.
	}
	row, err := toRow(v[0], v[1], v[2], v[3], v[4])
	if err != nil {
		return sqlstore.Result{}, false
	}
	return inTheWay(row, &w.Claim, now)
}

// toRow checks the types, because SQLite stores any value in any column.
func toRow(fingerprint, owner, leaseUntil, expires, response driver.Value) (row sqlstore.Row, err error) {
	var ok [4]bool
	hash, _ := fingerprint.([]byte)
	row.Owner, ok[0] = owner.(int64)
	row.LeaseUntil, ok[1] = leaseUntil.(int64)
	row.Expires, ok[2] = expires.(int64)
	row.Response, ok[3] = response.([]byte)
	if len(hash) != len(row.Fingerprint) || !ok[0] || !ok[1] || !ok[2] || !ok[3] && response != nil {
		return sqlstore.Row{}, errDamaged
	}
	row.Fingerprint = [32]byte(hash)
	return row, nil
}

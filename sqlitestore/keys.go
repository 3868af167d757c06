package sqlitestore

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

const (
	hasSteps     = `EXISTS (SELECT 1 FROM idemkit_steps WHERE record = id)`
	selectAround = `SELECT ` + rowColumns + `, key, recovery, deadline, ` + hasSteps + ` FROM idemkit_records
		WHERE digest BETWEEN ? AND ? AND (scope = ? OR state = 'released')`
	selectStepped = `SELECT 1 FROM idemkit_records WHERE digest = ? AND coalesce(kept_until > ?, true) AND ` + hasSteps
	cancelRecord  = `UPDATE idemkit_records SET state = 'cancelled', fingerprint = zeroblob(32), lease_ends = NULL,
		kept_until = ?, retention = ?, route = NULL, reason = NULL WHERE digest = ?`
	parkRecord = `UPDATE idemkit_records SET state = 'parked_key', kept_until = NULL, deadline = NULL, reason = ?` + whileOwned
)

// LookUp implements [core.KeyStore]. It does not wait for the writer.
func (s *Store) LookUp(_ context.Context, id core.ID) (core.Snapshot, error) {
	// A process that is gone now may have saved since the read began. So a holder counts
	// as gone only in a read that began after that was known.
	var gone []int64
	for {
		result := s.lookups.Do(groupcommit.NewWrite(groupcommit.LookUp, core.Claim{ID: id}, nil))
		if result.Err != nil {
			return core.Snapshot{}, result.Err
		}
		known := len(gone)
		for i := range result.Reading.Rows {
			if r := &result.Reading.Rows[i]; r.HolderGone && !slices.Contains(gone[:known], r.Holder) {
				gone = append(gone, r.Holder)
			}
		}
		if len(gone) == known {
			return result.Reading.Snapshot(id, s.salt), nil
		}
	}
}

func (r *reader) lookUp(lookup *groupcommit.Write, process wal.ProcessLock, now int64) groupcommit.Result {
	result := groupcommit.Result{Reading: &sqlstore.Reading{Now: now}}
	first, last := lookup.Digest.Around()
	err := r.each(rowWidth+4, func(v []driver.Value) error {
		row, err := parseRow(v, process)
		key, _ := v[rowWidth].(string)
		recovery, _ := v[rowWidth+1].(string)
		row.Key, row.Recovery, row.HasSteps = []byte(key), core.Recovery(recovery), v[rowWidth+3] == int64(1)
		row.Deadline, _ = v[rowWidth+2].(int64)
		result.Reading.Rows = append(result.Reading.Rows, row)
		result.NeedsSync = result.NeedsSync || row.LeaseEnds == 0
		return err
	}, selectAround, first, last, lookup.Claim.ID.Scope[:])
	if err != nil {
		return groupcommit.Result{Err: err}
	}
	return result
}

// Withdraw implements [core.KeyStore].
func (s *Store) Withdraw(ctx context.Context, c core.Claim) error {
	if s.gate.heldFor(ctx) {
		return errInsideTransaction
	}
	return s.commit(groupcommit.NewWrite(groupcommit.Withdraw, c, nil)).Err
}

// withdraw claims the key, unless it has steps, and cancels that claim.
func (w *writer) withdraw(write *groupcommit.Write, now int64) (groupcommit.Result, error) {
	lost := groupcommit.Result{Err: core.ErrClaimLost}
	if stepped, err := w.first(1, selectStepped, write.Digest[:], now); stepped != nil || err != nil {
		return lost, err
	}
	if result, err := w.claim(write, now); result.Record.State != core.Claimed || err != nil {
		return lost, err
	}
	retention := write.Claim.Retention.Microseconds()
	_, err := w.exec(cancelRecord, now+retention, retention, write.Digest[:])
	return groupcommit.Result{NeedsSync: true}, err
}

// ParkKey implements [core.KeyStore].
func (s *Store) ParkKey(_ context.Context, c core.Claim, reason string) error {
	return s.commit(groupcommit.NewWrite(groupcommit.ParkKey, c, []byte(reason))).Err
}

// parkKey returns the number of records that it parked.
func (w *writer) parkKey(write *groupcommit.Write) (int64, error) {
	parked, err := w.exec(parkRecord, write.Response, write.Digest[:], write.Claim.Owner)
	if parked > 0 {
		_, err = w.exec(moveAside+` digest = ?`, write.Digest[:])
	}
	return parked, err
}

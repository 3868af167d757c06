package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

// lockWait is how long a write is retried while its row is locked.
const lockWait = 5 * time.Second

var errBusy = errors.New("pgstore: another transaction holds the lock on this key's row")

// probe is a kind of write that only this store has.
const probe groupcommit.Kind = "probe"

// arguments are those of idemkit_write, in write.sql. They are text and bytes
// because drivers agree on nothing richer.
type arguments struct{ writes, data []byte }

func (a *arguments) add(w *groupcommit.Write) {
	if len(a.writes) > 0 {
		a.writes = append(a.writes, ',')
	}
	c, label := &w.Claim, w.Name
	var shortSeed []byte
	if w.Kind == groupcommit.Claim {
		label = c.Route
	} else if w.Job != nil {
		label, shortSeed = w.Job.Reason, w.Job.ShortSeed
	}
	lock := w.Digest[:8]
	if c.ID.Job() != "" {
		lock = w.Digest[8:] // The first half is its caller's.
	}
	a.writes = fmt.Appendf(a.writes,
		`{"kind":%q,"at":%d,"key_size":%d,"response_size":%d,"label_size":%d,"lock":%d,"owner":%d,"replaces":%d,"lease":%d,"retention":%d`,
		w.Kind, len(a.data)+1, len(c.ID.Key), len(w.Response), len(label), int64(binary.BigEndian.Uint64(lock)),
		c.Owner, c.Replaces, c.Lease.Microseconds(), c.Retention.Microseconds())
	if c.Recovery != "" {
		a.writes = fmt.Appendf(a.writes, `,"recovery":%q`, c.Recovery)
	}
	if job := w.Job; job != nil {
		a.writes = fmt.Appendf(a.writes, `,"name_size":%d,"short_size":%d,"age":%d,"time_left":%d,"backoff":%d,"tries":%d,"crashes":%d`,
			len(c.ID.Job()), len(shortSeed), job.Age.Microseconds(), job.Left.Microseconds(), job.Backoff.Microseconds(), job.Attempts, job.Crashes)
		if !job.Parked {
			a.writes = fmt.Appendf(a.writes, `,"due_in":%d`, job.DueIn.Microseconds())
		}
	}
	a.writes = append(a.writes, '}')
	for _, part := range [][]byte{w.Digest[:], c.ID.Scope[:], c.Fingerprint[:], []byte(c.ID.Key), w.Response, []byte(label), shortSeed} {
		a.data = append(a.data, part...)
	}
}

func (a *arguments) list() string { return "[" + string(a.writes) + "]" }

// outcome is the function's word for one write: one of these, or a [core.State].
type outcome string

const (
	outcomeOK    outcome = "ok"
	outcomeLost  outcome = "lost"
	outcomeBusy  outcome = "busy"
	outcomeTaken outcome = "taken"
	// outcomeCancelled is [core.Done] for a record that was cancelled.
	outcomeCancelled outcome = "cancelled"
	// outcomeFound is for a row that is not a write's own, but one that its LookUp found.
	outcomeFound outcome = "found"
)

func (o outcome) result(found core.Record) groupcommit.Result {
	switch o {
	case outcomeOK:
		return groupcommit.Result{Record: found}
	case outcomeTaken:
		return groupcommit.Result{Err: groupcommit.ErrStepTaken}
	case outcomeLost:
		return groupcommit.Result{Err: core.ErrClaimLost}
	case outcomeBusy:
		return groupcommit.Result{Err: errBusy}
	case outcomeCancelled:
		o, found.Cancelled = outcome(core.Done), true
	}
	found.State = core.State(o)
	return groupcommit.Result{Record: found}
}

// readResult reads the rows with which idemkit_write answers one write.
func readResult(rows *sql.Rows, kind groupcommit.Kind) (groupcommit.Result, error) {
	var seen []sqlstore.Row
	for rows.Next() {
		var (
			o                 outcome
			found             core.Record
			fingerprint, rest []byte
		)
		if err := rows.Scan(&o, &fingerprint, &found.Owner, &found.Response, &rest); err != nil {
			return groupcommit.Result{}, err
		}
		copy(found.Fingerprint[:], fingerprint)
		if o == outcomeFound {
			seen = append(seen, sqlstore.Row{Fingerprint: found.Fingerprint, Owner: found.Owner, Response: found.Response})
			if err := json.Unmarshal(rest, &seen[len(seen)-1]); err != nil {
				return groupcommit.Result{}, err
			}
			continue
		}
		result := o.result(found)
		if kind != groupcommit.LookUp {
			return result, nil
		}
		result.Reading = &sqlstore.Reading{Rows: seen}
		return result, json.Unmarshal(rest, &result.Reading.Now)
	}
	return groupcommit.Result{}, cmp.Or(rows.Err(), io.ErrUnexpectedEOF)
}

// whileBusy waits here rather than in the database, where it would hold up a batch.
func whileBusy(patience time.Duration, try func() groupcommit.Result) groupcommit.Result {
	result := try()
	for pause, start := time.Millisecond, time.Now(); errors.Is(result.Err, errBusy) && time.Since(start) < patience; result = try() {
		time.Sleep(pause)
		pause = min(2*pause, 100*time.Millisecond)
	}
	return result
}

// applyInTransaction makes the store's writes inside a handler's transaction. It
// fails if the handler has ended that transaction.
func (s *Store) applyInTransaction(ctx context.Context, conn *sql.Conn, writes []groupcommit.Write) error {
	var args arguments
	for i := range writes {
		args.add(&writes[i])
	}
	result := whileBusy(lockWait, func() groupcommit.Result {
		var o sql.Null[outcome]
		err := conn.QueryRowContext(ctx, `SELECT CASE WHEN current_setting('idemkit.open', true) = 'on'
			THEN coalesce((SELECT min(outcome) FROM idemkit_write($1, $2) WHERE outcome <> 'ok'), 'ok') END`, args.list(), args.data).Scan(&o)
		if err != nil || !o.Valid {
			return groupcommit.Result{Err: cmp.Or(err, errEndedByHandler)}
		}
		return o.V.result(core.Record{})
	})
	return result.Err
}

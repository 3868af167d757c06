package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// lockWait is how long a write is retried while its row is locked.
const lockWait = 5 * time.Second

var errBusy = errors.New("pgstore: another transaction holds the lock on this key's row")

// The kinds of write that only this store has.
const (
	loadStep groupcommit.Kind = "load_step"
	probe    groupcommit.Kind = "probe"
)

// knows refuses a kind of write that the store's function would take for a Free.
func (s *Store) knows(kind groupcommit.Kind) error {
	if s.function == firstFunction && !slices.Contains([]groupcommit.Kind{groupcommit.Claim, groupcommit.Renew, groupcommit.Save, groupcommit.Free}, kind) {
		return errors.New("pgstore: only the first release has opened this database; open it once without Options.Operator")
	}
	return nil
}

// arguments are those of the store's SQL function. They are text and bytes
// because drivers agree on nothing richer.
type arguments struct {
	writes, data []byte
	hasJob       bool // a write is to a job's record
}

// functionFor returns the SQL function that can make these writes.
func (s *Store) functionFor(args *arguments) string {
	if args.hasJob {
		return jobsFunction
	}
	return s.function
}

func (a *arguments) add(w *groupcommit.Write) {
	if len(a.writes) > 0 {
		a.writes = append(a.writes, ',')
	}
	c, label := &w.Claim, w.Name
	if w.Kind == groupcommit.Claim {
		label = c.Route
	}
	lock, job := w.Digest[:8], c.ID.Job()
	if job != "" {
		lock = w.Digest[8:] // The first half is its caller's.
	}
	a.writes = fmt.Appendf(a.writes,
		`{"kind":%q,"at":%d,"key_size":%d,"response_size":%d,"label_size":%d,"lock":%d,"owner":%d,"replaces":%d,"lease":%d,"retention":%d`,
		recordKind(w.Kind), len(a.data)+1, len(c.ID.Key), len(w.Response), len(label), int64(binary.BigEndian.Uint64(lock)),
		c.Owner, c.Replaces, c.Lease.Microseconds(), c.Retention.Microseconds())
	if job != "" {
		a.writes, a.hasJob = appendJob(a.writes, w, job), true
	}
	a.writes = append(a.writes, '}')
	for _, part := range [][]byte{w.Digest[:], c.ID.Scope[:], c.Fingerprint[:], []byte(c.ID.Key), w.Response, []byte(label)} {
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
	}
	found.State = core.State(o)
	return groupcommit.Result{Record: found}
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
		if err := s.knows(writes[i].Kind); err != nil {
			return err
		}
		args.add(&writes[i])
	}
	result := whileBusy(lockWait, func() groupcommit.Result {
		var o sql.Null[outcome]
		err := conn.QueryRowContext(ctx, `SELECT CASE WHEN current_setting('idemkit.open', true) = 'on'
			THEN coalesce((SELECT min(outcome) FROM `+s.functionFor(&args)+`($1, $2) WHERE outcome <> 'ok'), 'ok') END`, args.list(), args.data).Scan(&o)
		if err != nil || !o.Valid {
			return groupcommit.Result{Err: cmp.Or(err, errEndedByHandler)}
		}
		return o.V.result(core.Record{})
	})
	return result.Err
}

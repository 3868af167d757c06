package sqltx

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// A guest is a statement that runs while a savepoint other than its own is open,
// as when code inside its own *sql.Tx writes an audit row through the pool. A
// guest that writes waits until that savepoint ends, or has been idle for this long.
//
// It then writes inside the savepoint. Should that roll back, the write is made
// again. If that could differ from what the guest was told, as with a generated
// id, the whole request fails instead: a write never vanishes under a success.
const longestPatience = time.Second

var errGuestUndone = errors.New("idemkit: a transaction of JoinedDB() or pgxtx rolled back after another statement of the " +
	"same request had to write inside it, so the request cannot commit; " +
	"make that write in that transaction, or before or after it")

// guests is what others have done inside a savepoint.
type guests struct {
	// admitted says that the savepoint has stood idle, and holds up nobody any more.
	admitted bool
	writes   []*guestWrite
}

// guestWrite is a write that may have to be made again. It is also its
// [driver.Result], so as to know whether its caller has seen the new row's id.
type guestWrite struct {
	in    *Savepoint
	query string
	args  []driver.NamedValue

	mu     sync.Mutex
	result driver.Result // nil for a command of ours
	// pinned says that more is known of the write than making it again can promise.
	pinned bool
}

func (w *guestWrite) RowsAffected() (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.result.RowsAffected()
}

func (w *guestWrite) LastInsertId() (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pinned = true
	return w.result.LastInsertId()
}

// runAsGuest is Run beside another's savepoint. It is given the lock, and releases it.
func (s *Session) runAsGuest(ctx context.Context, st Statement) (Output, error) {
	if st.Dialect == nil { // A statement of core.Tx must not spoil the savepoint either.
		st.Dialect = s.savepoints.dialect
		st.Effect = st.Dialect.Classify(st.Query)
	}
	if out, done, err := s.readAsGuest(ctx, st); done {
		return out, err
	}
	if err := s.enterInTurn(ctx, st.In); err != nil {
		return Output{}, err
	}
	defer s.unlock()
	out, err := s.runOwn(ctx, st)
	if err != nil || !s.savepoints.openBesides(st.In) {
		return out, err
	}
	args, plain := copyPlain(st.Args)
	if st.WantsRows || !plain || st.Effect > sqltext.Writes {
		s.savepoints.note(st.In, nil)
		return out, nil
	}
	write := &guestWrite{query: st.Query, args: args, result: out.Result}
	s.savepoints.note(st.In, write)
	return Output{Result: write}, nil
}

// readAsGuest runs a statement at once unless it turns out to write. It releases the lock.
func (s *Session) readAsGuest(ctx context.Context, st Statement) (out Output, done bool, err error) {
	defer s.unlock()
	mustRead := st.ReadOnly
	if st.Effect >= sqltext.Joins && !mustRead {
		return Output{}, false, nil
	}
	st.ReadOnly = true
	if out, err = s.runOwn(ctx, st); RefusedWrite(err) {
		return out, mustRead, err
	}
	for _, p := range s.savepoints.open {
		if p != st.In && len(p.guests.writes) > 0 { // It may have read their ids.
			p.guests.writes = append(p.guests.writes, &guestWrite{in: st.In, pinned: true})
		}
	}
	return out, true, err
}

// note tells every open savepoint but own of a write, which is nil if it cannot be made again.
func (p *savepoints) note(own *Savepoint, write *guestWrite) {
	if write == nil {
		write = &guestWrite{pinned: true}
	}
	write.in = own
	for _, open := range p.open {
		if open != own {
			open.guests.writes = append(open.guests.writes, write)
		}
	}
}

// forget drops the writes of a savepoint that has rolled back.
func (p *savepoints) forget(undone *Savepoint) {
	for _, open := range p.open {
		open.guests.writes = slices.DeleteFunc(open.guests.writes, func(w *guestWrite) bool { return w.in == undone })
	}
}

// redo makes again the writes that a rollback took with it.
func (s *Session) redo(undone guests) error {
	for _, write := range undone.writes {
		if err := s.redoOne(write); err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) redoOne(w *guestWrite) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pinned {
		return errGuestUndone
	}
	again, err := s.conn.ExecContext(s.limit, w.query, w.args)
	if err != nil {
		return errors.Join(errGuestUndone, s.blame(err))
	}
	if w.result == nil {
		return nil
	}
	before, _ := w.result.RowsAffected()
	if now, _ := again.RowsAffected(); now != before {
		return errGuestUndone
	}
	w.result = again
	return nil
}

// copyPlain copies arguments, unless one could be changed by the caller later.
func copyPlain(args []driver.NamedValue) (copied []driver.NamedValue, plain bool) {
	copied = slices.Clone(args)
	for i, arg := range copied {
		switch v := arg.Value.(type) {
		case nil, time.Time:
		case []byte:
			copied[i].Value = bytes.Clone(v)
		default:
			if kind := reflect.TypeOf(v).Kind(); kind > reflect.Float64 && kind != reflect.String {
				return nil, false
			}
		}
	}
	return copied, true
}

package sqlitestore

import (
	"context"
	"errors"
	"fmt"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// Admin returns the operator's view of the store.
func (s *Store) Admin() core.Admin { return s.tables() }

func (s *Store) tables() sqlstore.Admin {
	now := func(context.Context) (int64, error) {
		if s.turns.closed.Load() {
			return 0, core.ErrClosed
		}
		return s.now(), nil
	}
	return sqlstore.Admin{Dialect: schema.Dialect, DB: s.own, Now: now, Transact: s.transact, Scrub: s.scrub, Dead: s.writer.process.Gone}
}

// transact uses the writer, because a pool's way to wait starves beside a busy server.
func (s *Store) transact(ctx context.Context, work func(sqlstore.Exec) error) error {
	s.writer.inUse.Lock()
	defer s.writer.inUse.Unlock()
	if s.turns.closed.Load() {
		return core.ErrClosed
	}
	if err := s.rewriteLog(); err != nil {
		return err
	}
	err := s.writer.transact(true, func() error {
		return work(func(query string, args ...any) (int64, error) {
			return sqlstore.Affected(s.writer.conn.ExecContext(ctx, query, numbered(nil, args)))
		})
	})
	if errors.Is(err, core.ErrRunning) { // The operator's answer, and no fault of the store.
		return core.ErrRunning
	}
	return err
}

// scrub empties the log, which still has the pages that a purge has replaced.
func (s *Store) scrub(ctx context.Context) error {
	// A checkpoint must follow rewriteLog, which a purge that changed nothing has not run.
	err := s.Ready(ctx)
	if err == nil {
		err = s.wal.Empty(ctx)
	}
	if err != nil {
		return copiesRemain(err)
	}
	return nil
}

// copiesRemain is the error of a purge whose checkpoint failed with cause.
func copiesRemain(cause error) error {
	fix := "mend the fault and purge again"
	if errors.Is(cause, wal.ErrInUse) {
		fix = "stop the program that keeps a read open, such as Litestream, a backup or a shell, " +
			"purge again, and start it again; its replicas keep copies of their own"
	}
	return fmt.Errorf("sqlitestore: the responses are erased and nothing replays them, but their old bytes are still "+
		"in the database file or its -wal file: %w; to remove those, %s", cause, fix)
}

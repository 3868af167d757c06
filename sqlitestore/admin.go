package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// Admin returns the operator's view of the store.
func (s *Store) Admin() core.Admin {
	now := func(context.Context) (int64, error) { return s.now(), nil }
	return sqlstore.Admin{
		DB: s.own, Now: now, Change: s.change, Publish: s.publish, Dead: s.writer.process.Gone,
		Schema: schema, StepsReferTo: "id", KeyBytes: "CAST(key AS BLOB)",
	}
}

// change uses the writer, because a pool's way to wait starves beside a busy server.
func (s *Store) change(ctx context.Context, query string, args ...any) (changed int64, err error) {
	s.writer.inUse.Lock()
	defer s.writer.inUse.Unlock()
	if s.turns.closed.Load() {
		return 0, core.ErrClosed
	}
	if err := s.rewriteLog(); err != nil {
		return 0, err
	}
	err = s.writer.transact(true, func() error {
		changed, err = sqlstore.Affected(s.writer.conn.ExecContext(ctx, query, numbered(nil, args)))
		return err
	})
	if err != nil {
		return 0, err
	}
	return changed, nil
}

// cacheFor is how long a server of the first release, which may share the file,
// goes on replaying a record from memory.
const cacheFor = 750 * time.Millisecond

// publish follows an operator's change, and returns once every server sees it.
func (s *Store) publish(ctx context.Context, erased bool) error {
	seen := time.Now().Add(cacheFor)
	if erased {
		// A checkpoint must follow rewriteLog, which a purge that changed nothing has not run.
		err := s.Ready(ctx)
		if err == nil {
			err = s.wal.Empty(ctx)
		}
		if err != nil {
			return errors.Join(copiesRemain(err), sqlstore.Sleep(ctx, time.Until(seen)))
		}
	}
	return sqlstore.Sleep(ctx, time.Until(seen))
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

package sqlitestore

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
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
		return cmp.Or(err, ctx.Err()) // Once ctx has ended, glebarez's driver skips statements and reports success.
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
			return fmt.Errorf("sqlitestore: the responses are erased, but the -wal file still has copies; purge again: %w", err)
		}
	}
	return sqlstore.Sleep(ctx, time.Until(seen))
}

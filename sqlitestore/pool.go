package sqlitestore

import (
	"context"
	"database/sql/driver"

	"github.com/idemkit/idemkit/internal/sqltext"
)

// pooled is a connection of a pool. Its writes go through the gate.
type pooled struct {
	conn
	gate *gate
}

func (p pooled) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options.ReadOnly {
		_, err := p.conn.ExecContext(ctx, "BEGIN DEFERRED", nil)
		return pooledTx{p.conn, func() {}}, err
	}
	if err := p.gate.enterFor(ctx); err != nil {
		return nil, err
	}
	if _, err := p.conn.BeginTx(context.Background(), options); err != nil {
		p.gate.leave()
		return nil, err
	}
	return pooledTx{p.conn, p.gate.leave}, nil
}

type pooledTx struct {
	conn  conn
	leave func()
}

func (t pooledTx) Commit() error   { return t.end("COMMIT") }
func (t pooledTx) Rollback() error { return t.end("ROLLBACK") }

func (t pooledTx) end(statement string) error {
	defer t.leave()
	_, err := t.conn.ExecContext(context.Background(), statement, nil)
	rollBackIfOpen(t.conn) // A failed COMMIT leaves it open.
	return err
}

func rollBackIfOpen(c conn) {
	if !c.AutoCommit() {
		_, _ = c.ExecContext(context.Background(), "ROLLBACK", nil)
	}
}

func (p pooled) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	writes := sqltext.ClassifySQLite(query) != sqltext.Reads && !sqltext.IsBackup(query) // A backup is slow, and needs no write lock.
	return inTurn(ctx, p, writes, func() (driver.Result, error) { return p.conn.ExecContext(ctx, query, args) })
}

func (p pooled) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return inTurn(ctx, p, p.writes(ctx, query), func() (driver.Rows, error) { return p.conn.QueryContext(ctx, query, args) })
}

// writes asks SQLite, unless the query is plainly a SELECT.
func (p pooled) writes(ctx context.Context, query string) bool {
	if sqltext.ClassifySQLite(query) == sqltext.Reads {
		return false
	}
	effect, _ := ask(ctx, p.conn, query) // The query will fail in the same way.
	return effect == sqltext.Writes
}

func (p pooled) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := p.conn.PrepareContext(ctx, query)
	if err != nil || prepared.(stmt).Readonly() {
		return prepared, err
	}
	return pooledStmt{prepared.(stmt), p}, nil
}

// stmt is the driver's statement.
type stmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
	Readonly() bool
}

// pooledStmt is a prepared statement that writes.
type pooledStmt struct {
	stmt
	on pooled
}

func (s pooledStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return inTurn(ctx, s.on, true, func() (driver.Result, error) { return s.stmt.ExecContext(ctx, args) })
}

func (s pooledStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return inTurn(ctx, s.on, true, func() (driver.Rows, error) { return s.stmt.QueryContext(ctx, args) })
}

// inTurn runs a statement. The gate is only for fairness, so rows that are still
// open afterwards rely on SQLite's lock.
func inTurn[T any](ctx context.Context, p pooled, writes bool, run func() (T, error)) (result T, err error) {
	if writes && p.AutoCommit() {
		if err := p.gate.enterFor(ctx); err != nil {
			return result, err
		}
		defer p.gate.leave()
	}
	return run()
}

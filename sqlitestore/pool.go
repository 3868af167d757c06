package sqlitestore

import (
	"context"
	"database/sql/driver"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
)

// pooled is a connection of [Store.DB]. Its reads go straight to the driver. Its
// writes take a turn at the gate, and follow the rules of internal/wal/halt.go: a
// sync that fails halts the store, and from then on no commit succeeds.
type pooled struct {
	*anydriver.Conn
	gate *gate
	// wrote says that the open transaction has a write to commit.
	wrote bool
}

func (p *pooled) Close() error { return p.gate.wal.CloseConns(p.Conn.Close) }

// writes reports whether query must go through [pooled.write].
func (p *pooled) writes(ctx context.Context, query string) bool {
	switch text := sqltext.SQLite(query); {
	case text.Effect == sqltext.Reads:
		return false
	case text.Effect < sqltext.Writes && text.Statements == 1:
		effect, _ := ask(ctx, p.Conn, query) // The query will fail in the same way.
		return effect == sqltext.Writes
	}
	return !sqltext.IsBackup(query) // A backup is slow, needs no write lock, and syncs only the copy.
}

// write runs a statement that writes. Outside a transaction it takes a turn of its own.
func (p *pooled) write(ctx context.Context, run func() error) error {
	if !p.InTransaction() {
		if err := p.gate.enterFor(ctx); err != nil {
			return err
		}
		defer p.gate.leave()
	}
	return p.unlessHalted(run)
}

// unlessHalted runs a statement that may commit, and returns once any commit is on disk.
func (p *pooled) unlessHalted(run func() error) error {
	log := p.gate.wal
	if err := log.Err(); err != nil {
		p.RollBackIfOpen()
		return err
	}
	err := log.Notice(run())
	p.wrote = p.InTransaction()
	if p.wrote {
		return err
	}
	// SQLite has synced, but on a descriptor that may be too new to hear of an earlier failure.
	if halted := log.Sync(); halted != nil {
		return halted
	}
	return err
}

func (p *pooled) exec(ctx context.Context, run func() (driver.Result, error)) (result driver.Result, err error) {
	err = p.write(ctx, func() error {
		result, err = run()
		return err
	})
	return result, err
}

// query reads all the rows of a write before it returns. Such a statement commits
// only after its last row, and the caller must not act on an id before that.
func (p *pooled) query(ctx context.Context, run func() (driver.Rows, error)) (rows driver.Rows, err error) {
	err = p.write(ctx, func() error {
		source, err := run()
		if err == nil {
			rows, err = sqltx.ReadAll(source, &dialect)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func (p *pooled) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if !p.writes(ctx, query) {
		return p.Conn.ExecContext(ctx, query, args)
	}
	return p.exec(ctx, func() (driver.Result, error) { return p.Conn.ExecContext(ctx, query, args) })
}

func (p *pooled) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if !p.writes(ctx, query) {
		return p.Conn.QueryContext(ctx, query, args)
	}
	return p.query(ctx, func() (driver.Rows, error) { return p.Conn.QueryContext(ctx, query, args) })
}

func (p *pooled) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := p.Conn.PrepareContext(ctx, query)
	if err != nil || !p.writes(ctx, query) {
		return prepared, err
	}
	return pooledStmt{prepared.(anydriver.Stmt), p}, nil
}

// pooledStmt is a prepared statement that writes.
type pooledStmt struct {
	anydriver.Stmt
	on *pooled
}

func (s pooledStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.on.exec(ctx, func() (driver.Result, error) { return s.Stmt.ExecContext(ctx, args) })
}

func (s pooledStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.on.query(ctx, func() (driver.Rows, error) { return s.Stmt.QueryContext(ctx, args) })
}

// BeginTx holds a turn at the gate until the transaction ends, unless that is read-only.
func (p *pooled) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	leave := func() {}
	if !options.ReadOnly {
		if err := p.gate.enterFor(ctx); err != nil {
			return nil, err
		}
		leave = p.gate.leave
	}
	tx, err := p.Conn.BeginTx(ctx, options)
	if err != nil {
		leave()
		return nil, err
	}
	p.wrote = false
	return pooledTx{tx, p, leave}, nil
}

type pooledTx struct {
	tx    driver.Tx
	on    *pooled
	leave func()
}

func (t pooledTx) Commit() error {
	defer t.leave()
	if !t.on.wrote {
		return t.tx.Commit()
	}
	return t.on.unlessHalted(t.tx.Commit)
}

func (t pooledTx) Rollback() error {
	defer t.leave()
	return t.tx.Rollback()
}

package sqlitestore

import (
	"cmp"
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
	tx   txPhase
	// pragmas are those that its present user has set, for carried.
	pragmas []sqltext.Pragma
	carried *carriedPragmas
}

// txPhase is the state of a pooled connection's transaction.
type txPhase uint8

const (
	noTx txPhase = iota
	txOnlyRead
	txWrote
)

func (p *pooled) Close() error { return p.gate.wal.CloseConns(p.Conn.Close) }

// effect returns Reads for a query that can go straight to the driver.
func (p *pooled) effect(ctx context.Context, query string) sqltext.Effect {
	text := sqltext.SQLite(query)
	p.notePragmas(ctx, text)
	switch {
	case text.Effect == sqltext.Reads:
		return sqltext.Reads
	case text.Effect < sqltext.Writes && text.Statements == 1:
		effect, _ := ask(ctx, p.Conn, query) // After an error, the query will fail in the same way.
		return effect
	case sqltext.IsBackup(query): // It is slow, needs no write lock, and syncs only the copy.
		return sqltext.Reads
	default:
		return text.Effect
	}
}

// write runs a statement that may write. Outside a transaction it takes a turn of its own.
func (p *pooled) write(ctx context.Context, effect sqltext.Effect, run func() error) error {
	if p.tx == noTx {
		if err := p.gate.enterFor(ctx); err != nil {
			return err
		}
		defer p.gate.leave()
	}
	log := p.gate.wal
	if err := log.Err(); err != nil {
		p.RollBackIfOpen()
		p.tx = noTx
		return err
	}
	err := log.Notice(run())
	open := p.tx != noTx
	if err != nil || effect > sqltext.Writes { // Either may have begun or ended a transaction.
		open = p.InTransaction()
	}
	if open {
		p.tx = txWrote
		return err
	}
	p.tx = noTx
	// SQLite has synced, but on a descriptor that may be too new to hear of an earlier failure.
	return cmp.Or(log.Sync(), err)
}

func (p *pooled) exec(ctx context.Context, effect sqltext.Effect, run func() (driver.Result, error)) (result driver.Result, err error) {
	if effect == sqltext.Reads {
		return run()
	}
	err = p.write(ctx, effect, func() error {
		result, err = run()
		return err
	})
	return result, err
}

// query reads all the rows of a write before it returns. Such a statement commits
// only after its last row, and the caller must not act on an id before that.
func (p *pooled) query(ctx context.Context, effect sqltext.Effect, run func() (driver.Rows, error)) (rows driver.Rows, err error) {
	if effect == sqltext.Reads {
		return run()
	}
	err = p.write(ctx, effect, func() error {
		source, err := run()
		if err == nil {
			rows, err = sqltx.ReadAll(source, &dialect)
		}
		return err
	})
	return rows, err
}

func (p *pooled) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return p.exec(ctx, p.effect(ctx, query), func() (driver.Result, error) { return p.Conn.ExecContext(ctx, query, args) })
}

func (p *pooled) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return p.query(ctx, p.effect(ctx, query), func() (driver.Rows, error) { return p.Conn.QueryContext(ctx, query, args) })
}

func (p *pooled) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := p.Conn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return pooledStmt{prepared.(anydriver.Stmt), p, p.effect(ctx, query)}, nil
}

type pooledStmt struct {
	anydriver.Stmt
	on     *pooled
	effect sqltext.Effect
}

func (s pooledStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.on.exec(ctx, s.effect, func() (driver.Result, error) { return s.Stmt.ExecContext(ctx, args) })
}

func (s pooledStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.on.query(ctx, s.effect, func() (driver.Rows, error) { return s.Stmt.QueryContext(ctx, args) })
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
	p.tx = txOnlyRead
	return pooledTx{tx, p, leave}, nil
}

type pooledTx struct {
	tx    driver.Tx
	on    *pooled
	leave func()
}

func (t pooledTx) Commit() error {
	defer t.leave()
	if t.on.tx == txWrote {
		return t.on.write(context.Background(), sqltext.Controls, t.tx.Commit)
	}
	t.on.tx = noTx
	return t.tx.Commit()
}

func (t pooledTx) Rollback() error {
	defer t.leave()
	t.on.tx = noTx
	return t.tx.Rollback()
}

package main

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/gorm"

	"github.com/idemkit/idemkit/core"
)

// inRequest returns db bound to the request's transaction, so that its writes
// commit together with the response. Copy this file to use it in your app.
//
// Do not turn on GORM's PrepareStmt: its cache would outlive the transaction.
func inRequest(ctx context.Context, db *gorm.DB) (*gorm.DB, error) {
	tx, err := core.Tx(ctx)
	if err != nil {
		return nil, err
	}
	session := db.WithContext(ctx)
	pool := &requestPool{DBTX: tx}
	// After each write, GORM resets the statement's pool to the session's.
	session.ConnPool, session.Statement.ConnPool = pool, pool
	return session, nil
}

// requestPool adds BeginTx to a DBTX, which is a gorm.ConnPool as it stands.
// Without it, db.Transaction and db.Begin fail with "invalid transaction".
type requestPool struct {
	core.DBTX
	savepoints int
}

// BeginTx ignores its options: the request's transaction has already begun.
func (p *requestPool) BeginTx(ctx context.Context, _ *sql.TxOptions) (gorm.ConnPool, error) {
	p.savepoints++
	s := &savepoint{DBTX: p.DBTX, ctx: context.WithoutCancel(ctx), name: fmt.Sprint("gorm_", p.savepoints)}
	if _, err := p.ExecContext(ctx, "SAVEPOINT "+s.name); err != nil {
		return nil, err
	}
	return s, nil
}

// savepoint is what GORM takes for a transaction. Its Commit keeps the writes
// for the request's own commit; its Rollback undoes only them.
type savepoint struct {
	core.DBTX
	ctx   context.Context
	name  string
	ended bool
}

func (s *savepoint) Commit() error { return s.end("RELEASE") }

func (s *savepoint) Rollback() error { return s.end("ROLLBACK TO", "RELEASE") }

// end works once, as with sql.Tx, because code often defers a Rollback.
func (s *savepoint) end(commands ...string) error {
	if s.ended {
		return sql.ErrTxDone
	}
	s.ended = true
	for _, command := range commands {
		if _, err := s.ExecContext(s.ctx, command+" SAVEPOINT "+s.name); err != nil {
			return err
		}
	}
	return nil
}

package sqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testhook"
)

// Format is the version of the tables that this code uses; see docs/reference/format.md.
const Format = 2

// ErrOldFormat refuses an operator's tool, which must not migrate a database under older servers.
var ErrOldFormat = errors.New("the database has format 1: a server must open it first, which migrates it; back it up before that")

// Schema is one database's form of the format.
type Schema struct {
	Dialect
	// HasTable is a query that counts the tables named $1.
	HasTable string
	// Lock, if set, opens a migration, and keeps any other out until it commits.
	Lock string
	// IsLocked reports whether a migration failed only because it could not get a lock.
	IsLocked func(error) bool
	// Create makes the tables in a database that has none.
	Create string
	// Reshape returns the statements that give the tables of format 1 the columns of
	// this one; see migrate_format1.go. hasSteps says that idemkit_steps is among them.
	Reshape func(hasSteps bool) []string
}

// Check reports whether db can be used without Migrate. It writes nothing. With
// operator set, any format but the current one is an error.
func (s Schema) Check(ctx context.Context, db core.DBTX, operator bool) (current bool, err error) {
	format, err := s.format(ctx, db)
	switch {
	case err != nil:
		return false, err
	case operator && format == 0:
		return false, errors.New("the database has no idemkit tables")
	case operator && format < Format:
		return false, ErrOldFormat
	}
	return format == Format, nil
}

func (s Schema) hasTable(ctx context.Context, db core.DBTX, name string) (bool, error) {
	var tables int
	err := db.QueryRowContext(ctx, s.HasTable, name).Scan(&tables)
	return tables > 0, err
}

// format returns zero for a database without our tables.
func (s Schema) format(ctx context.Context, db core.DBTX) (format int, err error) {
	if exists, err := s.hasTable(ctx, db, "idemkit_format"); !exists {
		return 0, err
	}
	if err := db.QueryRowContext(ctx, `SELECT version FROM idemkit_format`).Scan(&format); err != nil {
		return 0, fmt.Errorf("read the format from idemkit_format: %w", err)
	}
	if format < 1 || format > Format {
		return 0, fmt.Errorf("the database has format %d, and this idemkit knows formats up to %d: use a newer release", format, Format)
	}
	return format, nil
}

// Salt returns the [core.Snapshot.Salt] of a database of the current format.
func Salt(ctx context.Context, db core.DBTX) (salt []byte, err error) {
	if err := db.QueryRowContext(ctx, `SELECT salt FROM idemkit_format`).Scan(&salt); err != nil {
		return nil, fmt.Errorf("read the salt from idemkit_format: %w", err)
	}
	return salt, nil
}

// A migration that cannot get its lock lets others work for migrationPause before it
// tries again, and gives up after migrationWait.
const migrationPause, migrationWait = 400 * time.Millisecond, 30 * time.Second

// Migrate brings db to the current format, in one transaction.
func (s Schema) Migrate(ctx context.Context, db *sql.DB) error {
	for start := time.Now(); ; {
		err := s.migrateOnce(ctx, db)
		if err == nil || !s.IsLocked(err) {
			return err
		}
		if time.Since(start) > migrationWait || Sleep(ctx, migrationPause) != nil {
			return fmt.Errorf("the tables cannot be created or migrated while a long transaction, such as a backup or "+
				"another server's migration, has its lock; start again once that has ended: %w", errors.Join(err, ctx.Err()))
		}
	}
}

func (s Schema) migrateOnce(ctx context.Context, db *sql.DB) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if s.Lock != "" {
		if _, err := tx.ExecContext(ctx, s.Lock); err != nil {
			return err
		}
	}
	m := migration{Schema: s, ctx: ctx, tx: tx}
	switch format, err := s.format(ctx, tx); {
	case err != nil:
		return err
	case format == Format: // Another process was first.
		return tx.Commit()
	case format == 1:
		m.fromFormat1()
	default:
		m.exec(s.Create)
	}
	salt := make([]byte, 32)
	_, _ = rand.Read(salt) // never fails
	m.exec(`INSERT INTO idemkit_format (version, salt) VALUES ($1, $2)`, Format, salt)
	if m.err != nil {
		return fmt.Errorf("migrate to format %d: %w", Format, m.err)
	}
	return tx.Commit()
}

// migration is a transaction that keeps its first error, and does nothing after that.
type migration struct {
	Schema
	ctx context.Context
	tx  *sql.Tx
	err error
}

func (m *migration) exec(query string, args ...any) {
	if m.err == nil {
		_, m.err = m.tx.ExecContext(m.ctx, query, args...)
		testhook.Reach(testhook.InMigration)
	}
}

func (m *migration) scan(each func(*sql.Rows) error, query string) {
	if m.err == nil {
		m.err = scanRows(m.ctx, m.tx, each, query)
	}
}

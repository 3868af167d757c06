package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// lockWait is how long a write waits for a lock that someone else holds, and
// waitForLocks tells SQLite the same.
const (
	lockWait     = 5 * time.Second
	waitForLocks = "PRAGMA busy_timeout = 5000"
)

// connect opens every connection. After an error, the caller must call disconnect.
func (s *Store) connect(from source, options Options) (err error) {
	if from.dsn.Path == "" {
		if s.tempDir, err = os.MkdirTemp("", "idemkit-"); err != nil {
			return err
		}
		from.dsn.Path = filepath.Join(s.tempDir, "memory.db")
		options.SkipSync = true // Nothing in it outlasts a power loss.
	}
	if from.dsn.Path, err = prepareFile(from.dsn.Path, options.Operator); err != nil {
		return err
	}
	pragmas, autoVacuum := from.dsn.TakeAutoVacuum(options.Pragmas)
	c := connector{source: from, pragmas: pragmas, sync: anydriver.SyncFull, carried: new(carriedPragmas)}
	if options.SkipSync {
		c.sync = anydriver.SyncNormal
	}
	s.checkpointer = sql.OpenDB(ungated{c.with("PRAGMA busy_timeout = 50")})
	s.checkpointer.SetMaxOpenConns(1)
	s.wal = wal.New(wal.Config{
		Logger: s.logger, SkipSync: options.SkipSync,
		Checkpointer: s.checkpointer, OpenReadOnly: c.openReadOnly, IsFailedSync: isFailedSync,
	})
	s.gate = newGate(s.wal)
	c.gate = s.gate
	s.app, s.own, s.lender = sql.OpenDB(c), sql.OpenDB(ungated{c.with(waitForLocks)}), sqltx.NewLender()
	s.joined = s.openJoined(options)
	s.app.SetMaxIdleConns(8)
	s.own.SetMaxIdleConns(8)
	s.own.SetMaxOpenConns(8)
	if err := s.prepareDatabase(options.Operator, autoVacuum); err != nil {
		return err
	}
	if s.writer, err = newWriter(c, s.wal, s.now); err != nil {
		return err
	}
	if s.reader, err = newReader(c.with(waitForLocks)); err != nil {
		return err
	}
	if options.Operator {
		return nil // An operator must be able to look while the write lock is stuck.
	}
	return s.rewriteLog()
}

// rewriteLog comes before a store's first write; see [wal.Log.Rewrite]. It also
// fails on a file that is not ours to write.
func (s *Store) rewriteLog() error {
	if s.rewritten {
		return nil
	}
	if err := s.writer.transact(false, s.wal.Rewrite); err != nil {
		return err
	}
	s.rewritten = true
	return s.wal.Sync()
}

// disconnect closes what is open, and removes the file of an in-memory DSN.
func (s *Store) disconnect() (err error) {
	if s.wal != nil {
		// Our descriptor of the log closes first. The last connection deletes the log,
		// and Windows does not let it delete a file that is open.
		err = errors.Join(s.wal.Close(), s.wal.CloseConns(s.closeConns))
	}
	if s.tempDir != "" {
		err = errors.Join(err, os.RemoveAll(s.tempDir))
	}
	return err
}

// closeConns closes the writer last. The last connection to close runs a checkpoint,
// and only one that has been open from the start hears of every failed sync; see
// internal/wal/halt.go.
func (s *Store) closeConns() error {
	err := errors.Join(s.joined.Close(), s.app.Close(), s.own.Close(), s.checkpointer.Close())
	if s.reader != nil {
		err = errors.Join(err, s.reader.close())
	}
	if s.writer != nil {
		err = errors.Join(err, s.writer.close())
	}
	return err
}

// prepareDatabase puts the file in WAL mode, finds its log and migrates it. It
// changes nothing in a file that it refuses.
func (s *Store) prepareDatabase(operator bool, autoVacuum string) error {
	ctx, db := context.Background(), s.own
	if err := checkVersion(db); err != nil {
		return err
	}
	current, err := schema.Check(ctx, db, operator)
	if err != nil {
		return err
	}
	if autoVacuum != "" && !operator { // In a new file it must come before WAL mode.
		if _, err := db.Exec(autoVacuum); err != nil {
			return fmt.Errorf("%s: %w", autoVacuum, err)
		}
	}
	var mode string
	if err := whileBusy(func() error { return db.QueryRow(`PRAGMA main.journal_mode = WAL`).Scan(&mode) }); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("its file system does not support SQLite's WAL mode")
	}
	if err := s.wal.Open(); err != nil {
		return err
	}
	// An operator may still look at a file that has halted, and back it up.
	if err := s.wal.Check(); err != nil && !operator {
		return err
	}
	if current {
		return nil
	}
	return s.wal.Notice(schema.Migrate(ctx, db))
}

// checkVersion refuses a SQLite before 3.51.3. Most have the WAL-reset bug, and
// the two older branches that got its fix lack wal_checkpoint(NOOP).
func checkVersion(db *sql.DB) error {
	var version string
	if err := db.QueryRow(`SELECT sqlite_version()`).Scan(&version); err != nil {
		return err
	}
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // A part that is missing counts as 0.
	if slices.Compare([]int{major, minor, patch}, []int{3, 51, 3}) < 0 {
		return fmt.Errorf("the driver has SQLite %s, and the store needs 3.51.3 or later, which fixes a bug that corrupts "+
			"a file in WAL mode and has wal_checkpoint(NOOP): build without -tags libsqlite3, so that the driver uses "+
			"its own copy, or upgrade the system's SQLite or the driver", version)
	}
	return nil
}

// whileBusy repeats try while another connection holds the lock. SQLite's own
// wait backs off to 100 ms, and so starves beside a busy process.
func whileBusy(try func() error) error {
	err := try()
	for start := time.Now(); isBusy(err); err = try() {
		if time.Since(start) > lockWait {
			return fmt.Errorf("%w: %w", errHeldOutside, err)
		}
		time.Sleep(200 * time.Microsecond)
	}
	return err
}

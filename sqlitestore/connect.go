package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
	"github.com/idemkit/idemkit/sqlitestore/internal/wal"
)

// lockWait is how long a write waits for a lock that someone else holds.
const lockWait = 5 * time.Second

// connect opens every connection, or leaves nothing open.
func (s *Store) connect(path string, options Options) (err error) {
	if err := checkBuild(); err != nil {
		return err
	}
	uri, err := prepareFile(path, options.Operator)
	if err != nil {
		return err
	}
	c := connector{uri: uri, pragmas: options.Pragmas, sync: "FULL"}
	if options.SkipSync {
		c.sync = "NORMAL"
	}
	s.checkpointer = sql.OpenDB(unpooled{c.with("PRAGMA busy_timeout = 50")})
	s.checkpointer.SetMaxOpenConns(1)
	s.wal = wal.New(wal.Config{
		Logger: s.logger, SkipSync: options.SkipSync,
		Checkpointer: s.checkpointer, OpenReadOnly: c.openReadOnly, IsFailedSync: isFailedSync,
	})
	s.gate = newGate(s.wal)
	c.gate = s.gate
	s.app, s.own, s.lender = sql.OpenDB(c), sql.OpenDB(unpooled{c}), sqltx.NewLender()
	s.joined = s.openJoined(options)
	s.app.SetMaxIdleConns(8)
	s.own.SetMaxIdleConns(8)
	s.own.SetMaxOpenConns(8)
	defer func() {
		if err != nil {
			_ = s.disconnect()
		}
	}()
	if err := s.prepareDatabase(options.Operator); err != nil {
		return err
	}
	if s.writer, err = newWriter(c, s.wal, s.now); err != nil {
		return err
	}
	if s.reader, err = newReader(c); err != nil {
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

// disconnect closes what is open. The writer comes last, because the last
// connection to close runs a checkpoint, and only one that has been open from the
// start hears of every failed sync; see internal/wal/halt.go.
func (s *Store) disconnect() error {
	err := s.wal.CloseConns(func() error {
		err := errors.Join(s.joined.Close(), s.app.Close(), s.own.Close(), s.checkpointer.Close())
		if s.reader != nil {
			err = errors.Join(err, s.reader.close())
		}
		if s.writer != nil {
			err = errors.Join(err, s.writer.close())
		}
		return err
	})
	return errors.Join(err, s.wal.Close())
}

// warnOfSecondSQLite looks for the name under which modernc.org/sqlite and its
// forks register. POSIX locks belong to a process, so two copies of SQLite in
// one do not see each other's.
func warnOfSecondSQLite(logger *slog.Logger) {
	if slices.Contains(sql.Drivers(), "sqlite") {
		logger.Warn(`idemkit: this program has a driver named "sqlite", such as modernc.org/sqlite or glebarez's; `+
			"a second copy of SQLite shares no locks with ours, and corrupts the store's file if it opens it",
			"fix", "reach that file only through DB(), JoinedDB() or github.com/mattn/go-sqlite3; other files are safe")
	}
}

// creating keeps one Open from handing a new file to SQLite while another still
// has the descriptor that created it: closing any descriptor of a file drops all
// of the process's locks on it, SQLite's too.
var creating sync.Mutex

// prepareFile returns the URI of a file that exists and is meant to be written.
func prepareFile(path string, operator bool) (uri string, err error) {
	if path == "" || path == ":memory:" {
		return "", errors.New("the path must name a file; core/memstore keeps records in memory")
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", err
	}
	creating.Lock()
	defer creating.Unlock()
	info, err := os.Stat(path)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && operator:
		return "", errors.New("the file does not exist")
	case missing:
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("the folder %q does not exist", filepath.Dir(path))
		} else if err != nil {
			return "", err
		}
		_ = file.Close()
	case err != nil:
		return "", err
	case info.IsDir():
		return "", errors.New("it is a folder, not a file")
	case info.Mode()&0o222 == 0: // SQLite would open it, and leave read-only -wal and -shm files.
		return "", errors.New("the file is read-only")
	}
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "mode=rw&_txlock=immediate&_foreign_keys=on&_stmt_cache_size=64"}
	return u.String(), nil
}

// prepareDatabase puts the file in WAL mode, finds its log and migrates it. It
// changes nothing in a file that it refuses.
func (s *Store) prepareDatabase(operator bool) error {
	ctx, db := context.Background(), s.own
	current, err := schema.Check(ctx, db, operator)
	if err != nil {
		return err
	}
	var mode string
	if err := whileBusy(func() error { return db.QueryRow(`PRAGMA journal_mode = WAL`).Scan(&mode) }); err != nil {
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

// conn is the driver's connection. It is an interface because a build without
// cgo must compile, and there the driver's type lacks these methods.
type conn interface {
	driver.Conn
	driver.ConnBeginTx
	sqltx.Conn
	AutoCommit() bool
	RegisterCommitHook(func() int)
	RegisterRollbackHook(func())
	RegisterFunc(name string, impl any, pure bool) error
}

// connector opens the connections of the app's pools.
type connector struct {
	uri, sync string
	pragmas   []string
	gate      *gate
}

// with returns a connector that runs pragmas before the app's.
func (c connector) with(pragmas ...string) connector {
	c.pragmas = slices.Concat(pragmas, c.pragmas)
	return c
}

func (c connector) Driver() driver.Driver { return &sqlite3.SQLiteDriver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	raw, err := c.open()
	if err != nil {
		return nil, cmp.Or(c.gate.wal.Check(), err) // SQLite does not say which file is missing.
	}
	return pooled{newHaltingConn(raw, c.gate.wal), c.gate}, nil
}

// unpooled opens the driver's own connections, which take no turn at the gate.
type unpooled struct{ connector }

func (u unpooled) Connect(context.Context) (driver.Conn, error) { return u.open() }

func (c connector) openReadOnly() (io.Closer, error) {
	opened, err := c.Driver().Open(strings.Replace(c.uri, "?mode=rw", "?mode=ro", 1))
	if err != nil {
		return nil, err
	}
	_, _ = opened.(conn).ExecContext(context.Background(), "SELECT 1 FROM sqlite_schema", nil) // A read attaches it to the log.
	return opened, nil
}

func (c connector) open() (conn, error) {
	opened, err := c.Driver().Open(c.uri)
	if err != nil {
		return nil, err
	}
	raw := opened.(conn)
	// Ours come last, so that the app's cannot undo them. Without fullfsync, macOS
	// leaves what was synced in the drive's cache.
	ours := []string{wal.Pragmas, "PRAGMA fullfsync = ON", "PRAGMA synchronous = " + c.sync}
	for _, pragma := range slices.Concat(c.pragmas, ours) {
		if sqltext.NamesJournalOrLockingMode(pragma) {
			err = errors.New("the store needs WAL mode with normal locking, and sets that itself")
		} else {
			_, err = raw.ExecContext(context.Background(), pragma, nil)
		}
		if err != nil {
			_ = raw.Close()
			return nil, fmt.Errorf("%s: %w", pragma, err)
		}
	}
	return raw, nil
}

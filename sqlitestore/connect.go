package sqlitestore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/idemkit/idemkit/internal/sqlstore"
)

// lockWait is how long a write waits for a lock that someone else holds.
const lockWait = 5 * time.Second

// connect opens the pools and the writer, or leaves nothing open.
func (s *Store) connect(path string, options Options) (err error) {
	if err := checkBuild(); err != nil {
		return err
	}
	uri, err := prepareFile(path, options.Operator)
	if err != nil {
		return err
	}
	c := connector{uri: uri, pragmas: options.Pragmas, sync: "FULL", gate: s.gate}
	if options.SkipSync {
		c.sync = "NORMAL"
	} else {
		s.wal.flush = flush
	}
	s.app, s.own = sql.OpenDB(c), sql.OpenDB(c)
	s.joined = s.openJoined(c, options)
	aside := c.with("PRAGMA busy_timeout = 50")
	aside.gate = newGate()
	s.wal.db = sql.OpenDB(aside)
	s.app.SetMaxIdleConns(8)
	s.own.SetMaxIdleConns(8)
	s.own.SetMaxOpenConns(8)
	defer func() {
		if err != nil {
			_ = s.closePools()
		}
	}()
	if err := prepareSchema(s.own, options.Operator); err != nil {
		return err
	}
	if s.lookup, err = s.own.Prepare(selectRecord); err != nil {
		return err
	}
	if s.stepLookup, err = s.own.Prepare(selectStep); err != nil {
		return err
	}
	if s.writer, err = newWriter(c, s.now); err != nil {
		return err
	}
	if !options.Operator { // who must be able to look while the lock is stuck
		err = s.writer.transact(false, func() error { return nil }) // fails on a file that is not ours to write
	}
	if err == nil {
		err = s.wal.open() // It lasts as long as the writer.
	}
	if err != nil {
		_ = s.writer.close()
	}
	return err
}

func (s *Store) closePools() error {
	return errors.Join(s.joined.Close(), s.app.Close(), s.own.Close(), s.wal.db.Close())
}

// creating keeps this process from opening a file that it has yet to close:
// closing any descriptor drops all of the process's locks on that file.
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

// prepareSchema changes nothing in a file that it refuses.
func prepareSchema(db *sql.DB, operator bool) error {
	ctx := context.Background()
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
	if current {
		return nil
	}
	return schema.Migrate(ctx, db)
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

// conn is the driver's connection. Its own type has no methods without cgo.
type conn interface {
	driver.Conn
	driver.ConnBeginTx
	sqlstore.Conn
	AutoCommit() bool
	RegisterCommitHook(func() int)
	RegisterRollbackHook(func())
	RegisterFunc(name string, impl any, pure bool) error
}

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
		return nil, err
	}
	return pooled{raw, c.gate}, nil
}

func (c connector) open() (conn, error) {
	opened, err := c.Driver().Open(c.uri)
	if err != nil {
		return nil, err
	}
	raw := opened.(conn)
	for _, pragma := range append(c.with(checkpointPragmas).pragmas, "PRAGMA synchronous = "+c.sync) {
		if lower := strings.ToLower(pragma); strings.Contains(lower, "journal_mode") || strings.Contains(lower, "locking_mode") {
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

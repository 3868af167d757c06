package sqlitestore

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
)

// Open opens the database at path, or creates it with mode 0600, and migrates
// it. Its folder must exist. Our tables' names start with idemkit_.
//
// It uses github.com/mattn/go-sqlite3, which needs cgo, and turns foreign keys on.
// An app that calls sql.Open today wants [OpenDriver].
func Open(path string, options Options) (*Store, error) {
	from, err := pathSource(path)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open %q: %w", withoutOptions(path), err)
	}
	return open(from, options, wallClock)
}

// OpenDriver is [Open] with the two arguments of the app's sql.Open. The driver is
// github.com/mattn/go-sqlite3, modernc.org/sqlite or github.com/glebarez/go-sqlite,
// under any name. The last two need no cgo. A wrapper around one of them works too.
//
// Every connection comes from that driver and that DSN. So the app keeps its
// functions, hooks, time format, foreign-key setting and error types. The store
// overrides only these settings:
//
//   - The file is in WAL mode, with synchronous=FULL, the store's own checkpoints
//     and no shared cache.
//   - A transaction takes the write lock as it begins, unless it is read-only.
//   - A busy timeout of zero becomes 5 s.
//
// It refuses a DSN that is read-only, turns SQLite's locks off, locks the file
// exclusively or names a VFS of its own. An in-memory DSN gets a private temporary
// file, which [Store.Close] removes.
func OpenDriver(driverName, dsn string, options Options) (*Store, error) {
	from, err := driverSource(driverName, dsn)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: %w", err)
	}
	return open(from, options, wallClock)
}

func wallClock() int64 { return time.Now().UnixMicro() }

// source is where a store's connections come from.
type source struct {
	driver anydriver.Driver
	dsn    anydriver.DSN
}

func driverSource(driverName, dsn string) (from source, err error) {
	if from.driver, err = anydriver.Find(driverName); err != nil {
		return from, err
	}
	from.dsn, err = anydriver.ParseDSN(dsn)
	return from, err
}

func pathSource(path string) (from source, err error) {
	if path == "" || path == ":memory:" {
		return from, errors.New("the path must name a file; OpenDriver takes an in-memory DSN, and core/memstore keeps records in memory")
	}
	if strings.HasPrefix(path, "file:") || strings.Contains(path, "?") {
		// To create a file of that very name would start the app on an empty database.
		if _, err := os.Stat(path); err != nil {
			return from, errors.New(`that looks like a DSN, and Open takes a path: call OpenDriver("sqlite3", dsn, options)`)
		}
	}
	from.dsn = anydriver.DSN{Path: path, Options: url.Values{"_foreign_keys": {"on"}}}
	from.driver, err = anydriver.Default()
	return from, err
}

// withoutOptions keeps a password in a DSN out of an error.
func withoutOptions(dsn string) string {
	if name, _, ok := strings.Cut(dsn, "?"); ok {
		return name + "?..."
	}
	return dsn
}

// creating is held while a store creates its file. It keeps another store from
// handing that file to SQLite while the descriptor that created it is open:
// closing any descriptor of a file drops the process's locks on it, SQLite's too.
var creating sync.Mutex

// prepareFile returns the absolute path of a file that exists and is meant to be written.
func prepareFile(path string, operator bool) (_ string, err error) {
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
	return path, nil
}

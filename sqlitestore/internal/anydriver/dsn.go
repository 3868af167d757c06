package anydriver

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// DSN is a data source name, as all three drivers read it: a path or a file: URI,
// and then options. It holds only the options that the store can leave in force.
type DSN struct {
	// Path is the database's file, or "" for a database in memory.
	Path    string
	Options url.Values
}

var (
	// uriOptions are SQLite's own. The drivers pass them on only in a file: URI.
	uriOptions = []string{"mode", "cache", "immutable", "nolock", "psow", "modeof"}
	// lockingVFSes are SQLite's defaults, whose locks every other program on the file sees.
	lockingVFSes = []string{"", "unix", "win32", "win32-longpath"}

	journalMode  = regexp.MustCompile(`(?i)^\s*(main\.)?journal_mode\b[^;]*;?\s*$`)
	autoVacuum   = regexp.MustCompile(`(?i)^\s*(pragma\s+)?((main\.)?auto_vacuum\b[^;]*);?\s*$`)
	isTrue       = regexp.MustCompile(`(?i)^(0*[1-9]\d*|on|yes|true)$`)
	uriAuthority = regexp.MustCompile(`^//[^/]*`)
	uriEscape    = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// ParseDSN reads the DSN of an app. Its errors quote no option that may be a password.
func ParseDSN(dsn string) (DSN, error) {
	name, query := dsn, ""
	if at := strings.IndexByte(dsn, '?'); at > 0 {
		name, query = dsn[:at], dsn[at+1:]
	}
	options, err := url.ParseQuery(query)
	if err != nil {
		return DSN{}, errors.New("the options of the DSN are not valid: separate them with &, and percent-encode any ; or % in a value")
	}
	if rest, isURI := strings.CutPrefix(name, "file:"); isURI {
		if name, err = uriPath(rest); err != nil {
			return DSN{}, err
		}
	} else {
		for _, ignored := range uriOptions {
			options.Del(ignored)
		}
	}
	if name == ":memory:" || options.Get("mode") == "memory" || options.Get("vfs") == "memdb" {
		name = ""
		options.Del("mode")
		options.Del("vfs")
	}
	if err := refuseUnsafe(options); err != nil {
		return DSN{}, err
	}
	// The store sets WAL mode once, and a connection that set another would fail or
	// undo that. In a shared cache, connections lock each other out of whole tables.
	for _, overridden := range []string{"_journal_mode", "_journal", "cache"} {
		options.Del(overridden)
	}
	options["_pragma"] = slices.DeleteFunc(options["_pragma"], journalMode.MatchString)
	return DSN{name, options}, nil
}

// TakeAutoVacuum takes auto_vacuum out of the DSN and of pragmas, and returns the
// statement that sets it, or "". It is the file's setting, and a connection that set
// it as it opened would wait for the write lock.
func (d DSN) TakeAutoVacuum(pragmas []string) (others []string, statement string) {
	for _, option := range []string{"_auto_vacuum", "_vacuum"} {
		if mode := d.Options.Get(option); mode != "" {
			statement = "PRAGMA auto_vacuum = " + mode
		}
		d.Options.Del(option)
	}
	take := func(pragma string) bool {
		match := autoVacuum.FindStringSubmatch(pragma)
		if match != nil {
			statement = "PRAGMA " + match[2]
		}
		return match != nil
	}
	d.Options["_pragma"] = slices.DeleteFunc(d.Options["_pragma"], take)
	others = slices.DeleteFunc(slices.Clone(pragmas), take)
	return others, statement
}

// uriPath returns the file that a URI names. rest lacks "file:" and the options.
// See https://sqlite.org/uri.html; net/url would refuse much that SQLite takes.
func uriPath(rest string) (string, error) {
	rest, _, _ = strings.Cut(rest, "#")
	authority := uriAuthority.FindString(rest)
	if authority != "" && authority != "//" && authority != "//localhost" {
		return "", errors.New("the DSN names a host: write file:relative/path or file:///absolute/path")
	}
	path := uriEscape.ReplaceAllStringFunc(rest[len(authority):], func(escape string) string {
		decoded, _ := url.PathUnescape(escape) // The pattern admits only valid ones.
		return decoded
	})
	if runtime.GOOS == "windows" && len(path) > 2 && path[0] == '/' && path[2] == ':' {
		path = path[1:] // /C:/data/app.db
	}
	return path, nil
}

// refuseUnsafe fails for an option that the store can neither honour nor ignore.
func refuseUnsafe(options url.Values) error {
	if mode := options.Get("mode"); mode != "" && mode != "rw" && mode != "rwc" {
		return fmt.Errorf("the store must write to the file: take mode=%q out of the DSN", mode)
	}
	for _, option := range []string{"immutable", "nolock"} {
		if isTrue.MatchString(options.Get(option)) {
			return fmt.Errorf("the store needs SQLite's locks: take %s out of the DSN", option)
		}
	}
	if vfs := options.Get("vfs"); !slices.Contains(lockingVFSes, vfs) {
		return fmt.Errorf("the store syncs and locks the -wal file itself, which needs SQLite's default VFS: take vfs=%q out of the DSN", vfs)
	}
	return nil
}

// URI returns the DSN for a driver. Path must be absolute. mode is "rw" or "ro",
// so a connection never creates a file in the place of one that was removed.
func (d DSN) URI(mode string) string {
	// go-sqlite3 keeps this many statements compiled. The other drivers ignore it.
	options := url.Values{"_stmt_cache_size": {"64"}}
	maps.Copy(options, d.Options)
	options.Set("mode", mode)
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(d.Path), "/"), RawQuery: options.Encode()}
	return u.String()
}

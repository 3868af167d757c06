package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/pgstore"
	"github.com/idemkit/idemkit/sqlitestore"
)

// connectTimeout ends the wait for a host that never answers.
const connectTimeout = 30 * time.Second

type database interface {
	core.Store
	Admin() core.Admin
	Close() error
}

var (
	// connectionString matches what must not be taken for a path, and so quoted in an error.
	connectionString = regexp.MustCompile(`(?i)://|^[^/\\:]{2,}:.*@|password\s*=`)
	// ambiguous matches a URL in which part of a password could pass for the host or database.
	ambiguous   = regexp.MustCompile(`(?s)://.*[/?#@].*@`)
	credentials = regexp.MustCompile(`(?is)(://).*@|([?&][a-z]*password=).*`)
)

// open connects to a path or URL. With operator set it creates nothing.
func open(ctx context.Context, name string, operator bool) (database, error) {
	if isPostgres(name) {
		return openPostgres(ctx, name, operator)
	}
	if err := checkPath(name); err != nil {
		return nil, err
	}
	return openSQLite(name, sqlitestore.Options{Operator: operator})
}

func isPostgres(name string) bool {
	return strings.HasPrefix(name, "postgres://") || strings.HasPrefix(name, "postgresql://")
}

// checkPath refuses a name that was not meant as the path of a SQLite file.
func checkPath(name string) error {
	switch {
	case name == "", connectionString.MatchString(name):
		return errors.New("give a SQLite path, or a URL that starts with postgres:// or postgresql://")
	case name == ":memory:", strings.HasPrefix(name, "file:"), strings.Contains(name, "?"):
		if _, err := os.Stat(name); err != nil {
			return errors.New("give the path of the SQLite file, without a DSN's file: or options")
		}
	}
	return nil
}

// fileURI returns a DSN for the SQLite file at path.
func fileURI(path, options string) (string, error) {
	path, err := filepath.Abs(path)
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: options}
	return uri.String(), err
}

func openPostgres(ctx context.Context, url string, operator bool) (database, error) {
	if err := checkURL(url); err != nil {
		return nil, err
	}
	pool, err := sql.Open("pgx", url)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(4)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	store, err := pgstore.New(ctx, pool, pgstore.Options{Operator: operator})
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return postgres{store}, nil
}

// checkURL finds what is wrong with a URL before the driver can: its errors
// quote the URL, and miss the password of a malformed one.
func checkURL(url string) error {
	if !ambiguous.MatchString(url) {
		if _, err := pgx.ParseConfig(url); err == nil {
			return nil
		}
		// With no @ at all, a bad port may be a password whose host was left out.
		if _, err := pgx.ParseConfig(credentials.ReplaceAllString(url, "$1$2")); err != nil && strings.Contains(url, "@") {
			return err
		}
	}
	return errors.New("the URL is not valid; write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, " +
		"and percent-encode any of @ / ? # % & in a value")
}

// postgres is a store that owns its pool.
type postgres struct{ *pgstore.Store }

func (p postgres) Close() error { return errors.Join(p.Store.Close(), p.DB().Close()) }

// Package shop is an ordinary service that knows nothing of idemkit. It has the
// habits of one: a DSN with options, an SQL function of its own, a worker that is
// woken after a commit, and one call with no context.
package shop

import (
	"database/sql"
	"strings"

	"github.com/mattn/go-sqlite3"
)

// The arguments of the shop's sql.Open.
const (
	Driver = "sqlite3_shop"
	DSN    = "file:shop.db?_foreign_keys=on&_journal_mode=WAL&_txlock=immediate"
)

func init() {
	sql.Register(Driver, &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		return conn.RegisterFunc("country_code", func(typed string) string {
			return strings.ToUpper(strings.TrimSpace(typed))
		}, true)
	}})
}

const schema = `
CREATE TABLE IF NOT EXISTS audit (action text NOT NULL);
CREATE TABLE IF NOT EXISTS countries (code text PRIMARY KEY);
CREATE TABLE IF NOT EXISTS stock (item text PRIMARY KEY, remaining integer NOT NULL);
CREATE TABLE IF NOT EXISTS orders (id integer PRIMARY KEY, item text NOT NULL);
CREATE TABLE IF NOT EXISTS parcels (order_id integer NOT NULL, country text NOT NULL REFERENCES countries, shipped boolean NOT NULL);
INSERT INTO countries VALUES ('NL'), ('PT') ON CONFLICT DO NOTHING;
INSERT INTO stock VALUES ('mug', 100) ON CONFLICT DO NOTHING`

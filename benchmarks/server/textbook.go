package main

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"errors"
	"time"

	"github.com/gofiber/fiber/v2"
	_ "github.com/mattn/go-sqlite3" // the driver "sqlite3"
)

// textbook is durable middleware as it is usually written, and written with
// care: WAL, an fsync for each commit, one connection, prepared statements, one
// commit to claim and one to save. It is spared leases and a sweep.
type textbook struct{ claim, find, save, free *sql.Stmt }

// openPlain opens SQLite as an app with no idemkit does. With one connection
// its writers queue in Go, which is faster than sleeping on SQLite's lock.
func (c *contender) openPlain(path string) (err error) {
	if c.db, err = sql.Open("sqlite3", path+"?_journal_mode=WAL&_synchronous=FULL"); err != nil {
		return err
	}
	c.db.SetMaxOpenConns(1)
	c.close = c.db.Close
	return nil
}

func (c *contender) useTextbook(path string) error {
	if err := c.openPlain(path); err != nil {
		return err
	}
	_, err := c.db.Exec(`
		CREATE TABLE keys (scope BLOB NOT NULL, key TEXT NOT NULL, fingerprint BLOB NOT NULL, created INTEGER NOT NULL,
			status INTEGER NOT NULL DEFAULT 0, content_type TEXT NOT NULL DEFAULT '', body BLOB, PRIMARY KEY (scope, key))`)
	prepare := func(query string) (stmt *sql.Stmt) {
		if err == nil {
			stmt, err = c.db.Prepare(query)
		}
		return stmt
	}
	const byKey = ` WHERE scope = ? AND key = ?`
	c.fiberOnly = textbook{
		claim: prepare(`INSERT INTO keys (scope, key, fingerprint, created) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`),
		find:  prepare(`SELECT fingerprint, status, content_type, body FROM keys` + byKey),
		save:  prepare(`UPDATE keys SET status = ?, content_type = ?, body = ?` + byKey),
		free:  prepare(`DELETE FROM keys` + byKey),
	}.serve
	return err
}

func (t textbook) serve(c *fiber.Ctx) error {
	scope, key, fingerprint := identify(c)
	if key == "" {
		return c.Next()
	}
	result, err := t.claim.Exec(scope, key, fingerprint, time.Now().Unix())
	if err != nil {
		return err
	}
	if claimed, _ := result.RowsAffected(); claimed == 0 {
		return t.replay(c, scope, key, fingerprint)
	}
	if err := c.Next(); err != nil {
		_, freeErr := t.free.Exec(scope, key)
		return errors.Join(err, freeErr)
	}
	res := c.Response()
	_, err = t.save.Exec(res.StatusCode(), string(res.Header.ContentType()), res.Body(), scope, key)
	return err
}

func (t textbook) replay(c *fiber.Ctx, scope []byte, key string, fingerprint []byte) error {
	var (
		first, body []byte
		status      int
		contentType string
	)
	switch err := t.find.QueryRow(scope, key).Scan(&first, &status, &contentType, &body); {
	case err != nil:
		return err
	case status == 0:
		return fiber.ErrConflict
	case !bytes.Equal(first, fingerprint):
		return fiber.ErrUnprocessableEntity
	}
	c.Set(fiber.HeaderContentType, contentType)
	return c.Status(status).Send(body)
}

func identify(c *fiber.Ctx) (scope []byte, key string, fingerprint []byte) {
	caller := sha256.Sum256(c.Request().Header.Peek(fiber.HeaderAuthorization))
	request := sha256.Sum256(append([]byte(c.Method()+" "+c.OriginalURL()+"\n"), c.BodyRaw()...))
	return caller[:16], c.Get(keyHeader), request[:]
}

//go:build cgo

package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/mattn/go-sqlite3"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	store, err := sqlitestore.Open(filepath.Join(dir, "app.db"), sqlitestore.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()

	// The app's tables can share the file, and so a commit with the response.
	if _, err := store.DB().Exec(`CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY)`); err != nil {
		log.Panic(err)
	}
	if _, err := core.New(core.Config{Store: store, Atomic: true}); err != nil {
		log.Panic(err)
	}

	stats, err := store.Admin().Stats(context.Background())
	fmt.Println(stats.Done, err)
	// Output: 0 <nil>
}

// The app's driver, here with a function of its own. To build without cgo, import
// modernc.org/sqlite instead, and give its name, "sqlite".
func init() {
	sql.Register("shop", &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		return conn.RegisterFunc("shout", strings.ToUpper, true)
	}})
}

func ExampleOpenDriver() {
	// This was: db, err := sql.Open("shop", "file::memory:?_foreign_keys=off")
	store, err := sqlitestore.OpenDriver("shop", "file::memory:?_foreign_keys=off", sqlitestore.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close()
	db := store.JoinedDB()

	var greeting string
	var foreignKeys bool
	err = db.QueryRow(`SELECT shout('hello'), foreign_keys FROM pragma_foreign_keys`).Scan(&greeting, &foreignKeys)
	fmt.Println(greeting, foreignKeys, err)
	// Output: HELLO false <nil>
}

package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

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

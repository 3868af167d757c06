package exampletest

import (
	"path/filepath"
	"testing"

	"github.com/idemkit/idemkit/sqlitestore"
)

// Query returns the one value that query selects from a SQLite file in the
// process's working directory.
func (p *Process) Query(t *testing.T, file, query string) (value string) {
	t.Helper()
	store, err := sqlitestore.Open(filepath.Join(p.cmd.Dir, file), sqlitestore.Options{Operator: true})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	if err := store.DB().QueryRow(query).Scan(&value); err != nil {
		t.Fatalf("%s: %v", query, err)
	}
	return value
}

package main_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestOnlyBackupTakesAFileOfFormat1(t *testing.T) {
	t.Parallel()
	frozen, err := os.ReadFile("../../internal/testing/upgradetest/testdata/d0d65f2.db")
	testdb.Must(t, err)
	db := testdb.SQLite(t)
	testdb.Must(t, os.WriteFile(string(db), frozen, 0o600))
	o := newOperator(t, db)
	o.fails(with("stats"), "format 1: a server must open it first")
	source := testdb.SQLite(t)
	source.Open(t)
	newOperator(t, source).fails(with("copy", "--to", string(db)), "format 1")
	o.sees(with("backup", "--to", "copy.db"), "bytes")
	if after, err := os.ReadFile(string(db)); err != nil || !bytes.Equal(after, frozen) {
		t.Errorf("the file has changed; %v", err)
	}

	restored := testdb.Database(filepath.Join(o.dir, "copy.db"))
	newOperator(t, restored).fails(with("stats"), "format 1")
	done := testdb.NewClaim("done")
	done.ID.Scope = core.HashScope("ana")
	testdb.Expect(t, restored.Open(t), done, core.Done)
}

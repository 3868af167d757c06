package main_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// charge runs a Do of ana's whose second step fails if it is to be left half done.
// It returns the downstream keys by step.
func charge(t *testing.T, config core.Config, key string, halfDone bool) map[string]string {
	engine, err := core.New(config)
	testdb.Must(t, err)
	keys := map[string]string{}
	_, err = core.Do(t.Context(), engine, core.Call{Scope: ana, Key: key}, func(ctx context.Context) (result string, err error) {
		for _, name := range []string{"re\x1bserve", "charge"} {
			result, err = core.Step(ctx, name, func(_ context.Context, downstream string) (string, error) {
				if keys[name] = downstream; halfDone && name == "charge" {
					return "", errors.New("the provider timed out")
				}
				return "receipt", nil
			})
		}
		return result, err
	})
	if (err != nil) != halfDone {
		t.Fatalf("Do returned %v", err)
	}
	return keys
}

func TestSupportFindsAKeyWithoutItsScope(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		app, o := serve(t, db), newOperator(t, db)
		app.answers(ana, "k", 201, "receipt 1")
		app.answers(ben, "k", 201, "receipt 2")
		app.answers(ben, "other", 201, "receipt 3")
		charge(t, core.Config{Store: db.Open(t)}, "k", false)

		hash := func(scope string) string { return fmt.Sprintf("%x", core.HashScope(scope)) }
		o.sees(with("find", "k"), "1 0 POST /orders "+hash(ana)+" k", "1 0 POST /orders "+hash(ben)+" k", "1 2 core.Do "+hash(ana)+" k")
		found := decode[[]entry](o, "find", "k")
		for _, e := range found {
			if len(found) != 3 || e.Key != "k" || e.Attempts != 1 || time.Since(e.FirstSeen).Abs() > 10*time.Minute ||
				e.Do == (e.Method == "POST" && e.Path == "/orders") {
				t.Errorf("found %+v among %d", e, len(found))
			}
		}
		o.sees(with("show", "--scope-hash", hash(ben), "k"), "request POST /orders state done", "attempts 1")
		o.sees(with("find", "--json", "unknown"), "[]")
	})
}

func TestAHalfDoneKeyShowsWhatToLookUpAtTheProvider(t *testing.T) {
	testdb.Each(t, func(t *testing.T, db testdb.Database) {
		config, o := core.Config{Store: db.Open(t)}, newOperator(t, db)
		keys := charge(t, config, "k", true)
		o.sees(with("list"), "1 1 core.Do")
		o.fails(with("show", "--scope", ana, "k"), "--do")
		shown := o.sees(with("show", "--scope", ana, "--do", "--step", "charge", "k"),
			"key k", "state abandoned", "bytes "+keys["re\x1bserve"]+` "re\x1bserve"`, "not finished "+keys["charge"]+" charge")
		if strings.Contains(shown, "receipt") {
			t.Errorf("show prints a result:\n%s", shown)
		}

		charge(t, config, "k", false)
		done := decode[entry](o, "show", "--scope", ana, "--do", "--step", "charge", "k")
		if done.Attempts != 2 || len(done.Steps) != 2 || done.Steps[1].Key != keys["charge"] || done.Steps[1].Finished.IsZero() {
			t.Errorf("once it is finished, show gives %+v", done)
		}
		o.sees(with("release", "--scope", ana, "--do", "k"), "released 1")
		hold(t, config.Store, "k", time.Hour)
		o.fails(with("show", "--scope", ana, "--step", "charge", "k"), "no step of this key has begun")
	})
}

func TestASealedRecordIsShownAsSealed(t *testing.T) {
	db := testdb.SQLite(t)
	secrets := [][]byte{bytes.Repeat([]byte{7}, 32)}
	serve(t, db, secrets...).answers(ana, "k", 201, "receipt 1")
	charge(t, core.Config{Store: db.Open(t), Secrets: secrets}, "k", false)
	o := newOperator(t, db)
	o.sees(with("show", "--scope", ana, "k"), "request - state done", "response sealed,")
	o.sees(with("show", "--scope", ana, "--json", "k"), `"sealed": true, "damaged": false`)
	o.sees(with("show", "--scope", ana, "--do", "k"), "result sealed,", "Z sealed,")
}

func TestABackupIsOneMomentOfALiveDatabase(t *testing.T) {
	t.Parallel()
	db := testdb.SQLite(t)
	store, o := db.Open(t), newOperator(t, db)
	app := serve(t, db)
	app.answers(ana, "first", 201, "receipt 1")
	app.answers(ana, "k", 201, "receipt 2")
	testdb.Exec(t, store.DB(), `CREATE TABLE orders (n integer)`)
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			c := testdb.NewClaim(fmt.Sprint(n))
			testdb.Expect(t, store, c, core.Claimed)
			tx := testdb.Begin(t, store, time.Minute)
			testdb.Exec(t, tx, `INSERT INTO orders VALUES ($1)`, n)
			testdb.Must(t, tx.Commit(&c, nil))
		}
	})
	const name = "file:it's a copy?.db"
	o.sees(with("backup", "--to", name), "bytes")
	stop()

	path := filepath.Join(o.dir, name)
	o.fails(with("backup", "--to", name), "never replaces")
	o.fails(with("backup", "--to", string(db)), "never replaces")
	o.fails(with("backup", "--to", "missing/copy.db"), "no such file")
	o.fails(with("backup"), "--to")
	files, err := os.ReadDir(o.dir)
	testdb.Must(t, err)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || len(files) != 1 {
		t.Fatalf("the folder has %v, and the copy is %v, %v", files, info, err)
	}
	serve(t, testdb.Database(path)).answers(ana, "k", 201, "receipt 2")
	if odd := testdb.Count(t, testdb.Database(path).Open(t).DB(), `SELECT count(*) - 2 - (SELECT count(*) FROM orders)
		FROM idemkit_records WHERE lease_ends IS NULL`); odd != 0 {
		t.Errorf("done records and orders differ by %d", odd)
	}
}

func TestABackupOfPostgresNamesTheRightTool(t *testing.T) {
	db := testdb.Postgres(t)
	db.Open(t)
	newOperator(t, db).fails(with("backup", "--to", "copy.db"), "pg_dump")
}

func TestTheVersionNeedsNoDatabase(t *testing.T) {
	newOperator(t, "missing.db").sees(with("--version"), "idemkit version (devel)")
}

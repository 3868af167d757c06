package sqlitestore_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/txctx"
	"github.com/idemkit/idemkit/sqlitestore"
)

const (
	hour   = time.Hour
	tables = `CREATE TABLE orders (n INTEGER PRIMARY KEY, parent REFERENCES orders DEFERRABLE INITIALLY DEFERRED, note)`
	insert = `INSERT INTO orders (n) VALUES (?)`
)

// order writes row n under key n, and returns what Commit does.
func order(store *sqlitestore.Store, c core.Claim, n int, meanwhile func(core.DBTX)) error {
	tx, err := store.Begin(context.Background(), hour)
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(context.Background(), insert, n); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	meanwhile(tx)
	return tx.Commit(&c, []byte("answer"))
}

func TestALostTransactionFailsEveryRequestInItAndNoOther(t *testing.T) {
	for name, spoil := range map[string]func(context.Context, core.DBTX) error{
		"OR ROLLBACK": func(ctx context.Context, tx core.DBTX) error {
			_, err := tx.ExecContext(ctx, `INSERT OR ROLLBACK INTO orders (n) VALUES (0)`)
			return err
		},
		"a deferred foreign key": func(ctx context.Context, tx core.DBTX) error {
			_, err := tx.ExecContext(ctx, `UPDATE orders SET parent = 404 WHERE n = 2`)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Sharing depends on timing, so try until the two have shared.
			testdb.Eventually(t, "a neighbour shares the lost commit", func() bool { return loseOne(t, spoil) })
		})
	}
}

// loseOne queues a good request, a spoiler and another good one, checks that the
// file agrees with what each was told, and reports whether the first was hit.
func loseOne(t *testing.T, spoil func(context.Context, core.DBTX) error) (shared bool) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), tables)
	var claims [4]core.Claim
	for n := range claims {
		claims[n] = testdb.NewClaim(fmt.Sprint(n))
		testdb.Expect(t, store, claims[n], core.Claimed)
	}
	var results [4]chan error
	acknowledged := order(store, claims[0], 0, func(core.DBTX) {
		for n := 1; n < len(claims); n++ {
			results[n] = make(chan error, 1)
			go func() {
				results[n] <- order(store, claims[n], n, func(tx core.DBTX) {
					if n != 2 {
						return
					}
					kept, err := tx.PrepareContext(t.Context(), insert)
					if err == nil && spoil(t.Context(), tx) != nil {
						_, prepared := kept.Exec(60)
						if _, plain := tx.ExecContext(t.Context(), insert, 70); prepared == nil || plain == nil {
							t.Errorf("after the loss a statement succeeded: %v, %v", prepared, plain)
						}
					}
				})
			}()
			testdb.Eventually(t, "it waits", func() bool { return store.Waiting() == n })
		}
		time.Sleep(10 * time.Millisecond) // too old a commit for them to join
	})
	testdb.Must(t, acknowledged)

	outcomes := [4]error{nil, <-results[1], <-results[2], <-results[3]}
	if outcomes[2] == nil {
		t.Error("the spoiler was told that it committed")
	}
	committed := 0
	for n, err := range outcomes {
		rows, state := 0, core.Running
		if err == nil {
			rows, state = 1, core.Done
		}
		committed += rows
		testdb.Expect(t, store, testdb.NewClaim(fmt.Sprint(n)), state)
		if got := testdb.Count(t, store.DB(), `SELECT count(*) FROM orders WHERE n = ?`, n); got != rows {
			t.Errorf("request %d was told %v, and has %d rows", n, err, got)
		}
	}
	if got := testdb.Count(t, store.DB(), `SELECT count(*) FROM orders`); got != committed {
		t.Errorf("%d rows from %d commits", got, committed)
	}
	if outcomes[1] != nil {
		testdb.Must(t, order(store, claims[1], 1, func(core.DBTX) {}))
	}
	return outcomes[1] != nil
}

func TestDeferredForeignKeysEndWithTheRequestThatAskedForThem(t *testing.T) {
	store, _ := fresh(t)
	testdb.Exec(t, store.DB(), `CREATE TABLE people (id INTEGER PRIMARY KEY, parent REFERENCES people)`)
	for i := range 10 { // Whether two requests would share a commit depends on timing.
		a := testdb.Begin(t, store, hour)
		orphaned := make(chan error, 1)
		go func() {
			b, err := store.Begin(t.Context(), hour)
			if err == nil {
				_, err = b.ExecContext(t.Context(), `INSERT INTO people (parent) VALUES (404)`)
				err = errors.Join(err, b.Commit(nil, nil))
			}
			orphaned <- err
		}()
		for store.Waiting() == 0 {
			runtime.Gosched()
		}
		testdb.Exec(t, a, `PRAGMA defer_foreign_keys = ON`)
		testdb.Exec(t, a, `INSERT INTO people VALUES (?, ?)`, 2*i, 2*i+1)
		testdb.Exec(t, a, `INSERT INTO people VALUES (?, NULL)`, 2*i+1)
		testdb.Must(t, a.Commit(nil, nil))
		testdb.Names(t, <-orphaned, "FOREIGN KEY")
	}
	if got := testdb.Count(t, store.DB(), `SELECT count(*) FROM people`); got != 20 {
		t.Errorf("%d rows", got)
	}
}

// lone stands for a request.
type lone struct{ txctx.Work }

func (lone) Outer() txctx.Work        { return nil }
func (lone) SetSession(txctx.Session) {}

func TestAHandlerThatWritesAroundItsTransactionIsTold(t *testing.T) {
	store, _ := fresh(t)
	db := store.DB()
	testdb.Exec(t, db, tables)
	prepared, err := db.Prepare(insert)
	testdb.Must(t, err)
	request := context.WithValue(t.Context(), txctx.Key, lone{}) //nolint:staticcheck // the engine's own key
	tx, err := store.Begin(request, time.Second)
	testdb.Must(t, err)

	_, direct := db.ExecContext(request, insert, 1)
	_, viaStatement := prepared.ExecContext(request, 2)
	_, viaBegin := db.BeginTx(request, nil)
	for _, err := range []error{direct, viaStatement, viaBegin, db.QueryRowContext(request, insert+" RETURNING n", 3).Err()} {
		testdb.Names(t, err, "write through core.Tx")
	}
	_, claiming := store.Claim(request, testdb.NewClaim("inner"))
	_, beginning := store.Begin(request, hour)
	for _, err := range []error{claiming, beginning, store.Ready(request)} {
		testdb.Names(t, err, "before core.Tx")
	}
	testdb.Must(t, db.QueryRowContext(request, `WITH o AS (SELECT n FROM orders) SELECT count(*) FROM o`).Scan(new(int)))

	_, err = db.Exec(insert, 4) // With no context it can be told only once the time is up.
	testdb.Names(t, err, "no context")
	testdb.Names(t, tx.Commit(nil, nil), "TxTimeout")
	testdb.Exec(t, db, insert, 5)
	if got := testdb.Count(t, db, `SELECT sum(n) FROM orders`); got != 5 {
		t.Errorf("the rows sum to %d", got)
	}
}

func TestOnlyNewClaimsWaitForTheWriterAndOnlySoMany(t *testing.T) {
	store, _ := fresh(t)
	testdb.Finish(t, store, testdb.NewClaim("done"), []byte("answer"))
	testdb.Finish(t, store, testdb.NewClaim("done too"), []byte("answer"))
	testdb.Expect(t, store, testdb.NewClaim("running"), core.Claimed)
	tx := testdb.Begin(t, store, hour)
	testdb.Expect(t, store, testdb.NewClaim("done"), core.Done)
	testdb.Expect(t, store, testdb.NewClaim("running"), core.Running)

	type answer struct {
		state core.State
		err   error
	}
	answers := make(chan answer)
	claim := func(key string) {
		record, err := store.Claim(t.Context(), testdb.NewClaim(key))
		answers <- answer{record.State, err}
	}
	go claim("new")
	go claim("new")
	if got := <-answers; got.state != core.Running {
		t.Errorf("the duplicate of a queued claim got %+v", got)
	}
	for i := range groupcommit.MaxWaiting {
		go claim(fmt.Sprint(i))
	}
	if got := <-answers; !errors.Is(got.err, groupcommit.ErrOverloaded) {
		t.Errorf("one claim too many got %+v", got)
	}
	testdb.Expect(t, store, testdb.NewClaim("done too"), core.Done)

	testdb.Must(t, tx.Rollback())
	for range groupcommit.MaxWaiting {
		if got := <-answers; got.state != core.Claimed {
			t.Fatalf("a claim that waited got %+v", got)
		}
	}
}

package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
)

func pool(t *testing.T, url string, size int) *sql.DB {
	db, err := sql.Open("pgx", url)
	testdb.Must(t, err)
	db.SetMaxOpenConns(size)
	t.Cleanup(func() { testdb.Must(t, db.Close()) })
	return db
}

// poolThrough returns a pool whose sockets are wrapped.
func poolThrough(t *testing.T, url string, wrap func(net.Conn) net.Conn) *sql.DB {
	config, err := pgx.ParseConfig(url)
	testdb.Must(t, err)
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return wrap(conn), err
	}
	db := stdlib.OpenDB(*config)
	t.Cleanup(func() { testdb.Must(t, db.Close()) })
	return db
}

func open(t *testing.T, db *sql.DB, options pgstore.Options) *pgstore.Store {
	store, err := pgstore.New(t.Context(), db, options)
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, store.Close()) })
	return store
}

func TestAnOperatorsToolCreatesNothing(t *testing.T) {
	db := pool(t, pgtest.URL(t), 0)
	_, err := pgstore.New(t.Context(), db, pgstore.Options{Operator: true})
	testdb.Names(t, err, "no idemkit tables")
	if n := testdb.Count(t, db, `SELECT count(*) FROM pg_class WHERE relname LIKE 'idemkit%'`); n != 0 {
		t.Errorf("%d tables or indexes were made", n)
	}
}

func TestCloseGivesThePoolBackOpen(t *testing.T) {
	db := pool(t, pgtest.URL(t), 0)
	store := open(t, db, pgstore.Options{})
	testdb.Finish(t, store, testdb.NewClaim("key"), nil)
	testdb.Must(t, store.Close())
	if used, n := db.Stats().InUse, testdb.Count(t, db, `SELECT count(*) FROM idemkit_records`); used != 0 || n != 1 {
		t.Errorf("%d connections in use, %d records", used, n)
	}
}

// countingConn counts the times that a client speaks.
type countingConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestAClaimAndASaveAreOneRoundTripEach(t *testing.T) {
	url := pgtest.URL(t)
	open(t, pool(t, url, 0), pgstore.Options{})
	var writes atomic.Int32
	db := poolThrough(t, url, func(c net.Conn) net.Conn { return countingConn{c, &writes} })
	store := open(t, db, pgstore.Options{Operator: true}) // so that no sweep speaks
	testdb.Finish(t, store, testdb.NewClaim("prepares the statement"), nil)

	writes.Store(0)
	testdb.Finish(t, store, testdb.NewClaim("key"), []byte("answer"))
	if n := writes.Load(); n != 2 {
		t.Errorf("%d round trips", n)
	}
}

func TestALockedRowParksNobody(t *testing.T) {
	store := open(t, pool(t, pgtest.URL(t), 0), pgstore.Options{})
	running, abandoned := testdb.NewClaim("running"), testdb.NewClaim("abandoned")
	abandoned.Lease = 0
	testdb.Expect(t, store, running, core.Claimed)
	testdb.Expect(t, store, abandoned, core.Claimed)
	testdb.Finish(t, store, testdb.NewClaim("done"), nil)
	lock, err := store.DB().Begin()
	testdb.Must(t, err)
	testdb.Exec(t, lock, `SELECT FROM idemkit_records FOR UPDATE`)

	saved := make(chan error)
	go func() { saved <- store.Save(t.Context(), running, []byte("answer")) }()
	takeover := testdb.NewClaim("abandoned")
	takeover.Replaces = abandoned.Owner
	testdb.Expect(t, store, takeover, core.Running)
	testdb.Expect(t, store, testdb.NewClaim("running"), core.Running)
	testdb.Expect(t, store, testdb.NewClaim("done"), core.Done)
	testdb.Finish(t, store, testdb.NewClaim("new"), nil)

	testdb.Must(t, lock.Rollback())
	testdb.Must(t, <-saved)
	testdb.Expect(t, store, takeover, core.Claimed)
}

func TestMoreRequestsThanConnections(t *testing.T) {
	for _, size := range []int{1, 2, 3, 8} {
		t.Run(fmt.Sprint("a pool of ", size), func(t *testing.T) {
			t.Parallel()
			store := open(t, pool(t, pgtest.URL(t), size), pgstore.Options{})
			testdb.Exec(t, store.DB(), `CREATE TABLE orders (n integer)`)
			var requests errgroup.Group
			for n := range 60 {
				requests.Go(func() error {
					ctx, c := t.Context(), testdb.NewClaim(fmt.Sprint(n))
					if _, err := store.Claim(ctx, c); err != nil {
						return err
					}
					tx, err := store.Begin(ctx, 30*time.Second)
					if err != nil {
						return err
					}
					_, err = tx.ExecContext(ctx, `INSERT INTO orders VALUES ($1)`, n)
					if size > 1 { // With its transaction open, a request still gets a renewal and a read.
						err = errors.Join(err, store.Renew(ctx, c), store.DB().QueryRow(`SELECT 1`).Scan(new(int)))
					}
					return errors.Join(err, tx.Commit(&c, nil))
				})
			}
			testdb.Must(t, requests.Wait())
			if n := testdb.Count(t, store.DB(), `SELECT count(*) FROM orders`); n != 60 {
				t.Errorf("%d orders", n)
			}
		})
	}
}

func TestLeasesAreRenewedWhileTheAppHoldsThePool(t *testing.T) {
	store := open(t, pool(t, pgtest.URL(t), 3), pgstore.Options{})
	c := testdb.NewClaim("key")
	testdb.Expect(t, store, c, core.Claimed)
	for range 2 {
		conn, err := store.DB().Conn(t.Context())
		testdb.Must(t, err)
		defer conn.Close()
	}
	testdb.Must(t, store.Renew(t.Context(), c))
}

func TestAFailedStatementIsNeverReportedAsCommitted(t *testing.T) {
	store := open(t, pool(t, pgtest.URL(t), 0), pgstore.Options{})
	tx := testdb.Begin(t, store, time.Minute)
	_, _ = tx.ExecContext(t.Context(), `SELECT 1/0`) // as a careless handler would
	testdb.Names(t, tx.Commit(nil, nil), "aborted")
}

func TestOnlyAStatementThatEndsTheTransactionIsRefused(t *testing.T) {
	tx := testdb.Begin(t, open(t, pool(t, pgtest.URL(t), 0), pgstore.Options{}), time.Minute)
	for _, query := range []string{
		`SET TRANSACTION ISOLATION LEVEL REPEATABLE READ`, `SAVEPOINT s; ROLLBACK WORK /* only */ TO s`,
		`SELECT '; commit', 'it''s; end' AS ";abort"`, `SELECT E'\'; commit', e'a''\'; end'`,
		`DO $$ BEGIN PERFORM 1; END $$`, `SELECT $é$ $$; commit $é$`,
		"SELECT 1 -- ; commit", `SELECT /* /* nested */ ; commit */ 1`,
	} {
		testdb.Exec(t, tx, query)
	}
	for _, query := range []string{
		`COMMIT AND CHAIN`, `ABORT`, `PREPARE TRANSACTION 'p'`, `SELECT '\'; COMMIT`, `SELECT name'\'; COMMIT`,
		`SELECT 1 AS a$b$; COMMIT`, `SELECT $$'$$; COMMIT`, "SELECT 1; -- it's over\nROLLBACK",
	} {
		_, err := tx.ExecContext(t.Context(), query)
		testdb.Names(t, err, "must not end")
	}
	testdb.Must(t, tx.Commit(nil, nil))
}

func TestCommitsAreSynchronousAndLeaveNoSessionState(t *testing.T) {
	db := pool(t, pgtest.URL(t)+"&synchronous_commit=off", 1)
	store := open(t, db, pgstore.Options{})
	testdb.Exec(t, db, `CREATE FUNCTION insist() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON idemkit_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION insist()`)
	c := testdb.NewClaim("key")
	testdb.Expect(t, store, c, core.Claimed)
	testdb.Must(t, testdb.Begin(t, store, time.Minute).Commit(&c, nil))
	if left := testdb.Count(t, db, `SELECT (SELECT count(*) FROM pg_settings WHERE source = 'session') +
		(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())`); left != 0 {
		t.Errorf("%d settings or locks outlived their transaction", left)
	}
}

// onItsOwnServer is for a test that stops or reconfigures the server.
func onItsOwnServer(t *testing.T) (*pgstore.Store, *pgtest.Server) {
	if testing.Short() {
		t.Skip("starts a server of its own")
	}
	t.Parallel()
	pgtest.Require(t)
	server, err := pgtest.Start()
	testdb.Must(t, err)
	t.Cleanup(func() { testdb.Must(t, server.Close()) })
	url, err := server.NewDatabase()
	testdb.Must(t, err)
	return open(t, pool(t, url, 0), pgstore.Options{}), server
}

func TestReadyFailsWhileTheStoreCannotWrite(t *testing.T) {
	db := pool(t, pgtest.URL(t), 1)
	store := open(t, db, pgstore.Options{})
	testdb.Exec(t, db, `SET default_transaction_read_only = on`) // as on a standby
	testdb.Names(t, store.Ready(t.Context()), "read-only")
	testdb.Exec(t, db, `RESET default_transaction_read_only`)

	busy, err := db.Conn(t.Context())
	testdb.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	testdb.Names(t, store.Ready(ctx), "has not confirmed a write")
	testdb.Must(t, busy.Close())

	testdb.Must(t, store.Ready(t.Context()))
	if n := testdb.Count(t, db, `SELECT count(*) FROM idemkit_records`); n != 0 {
		t.Errorf("the probes left %d records", n)
	}
	testdb.Must(t, store.Close())
	testdb.Names(t, store.Ready(t.Context()), "closed")
}

func TestTheStoreOutlivesARestartOfTheDatabase(t *testing.T) {
	store, server := onItsOwnServer(t)
	testdb.Finish(t, store, testdb.NewClaim("done"), []byte("answer"))
	c := testdb.NewClaim("running")
	testdb.Expect(t, store, c, core.Claimed)
	tx := testdb.Begin(t, store, time.Minute)

	testdb.Must(t, server.Stop())
	testdb.Names(t, tx.Commit(&c, nil), "pgstore")
	testdb.Names(t, store.Save(t.Context(), c, nil), "cannot be written")
	testdb.Names(t, store.Ready(t.Context()), "cannot be written")

	testdb.Must(t, server.Resume())
	testdb.Must(t, store.Ready(t.Context()))
	testdb.Must(t, store.Save(t.Context(), c, nil))
	testdb.Expect(t, store, testdb.NewClaim("done"), core.Done)
}

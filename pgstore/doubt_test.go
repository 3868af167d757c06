package pgstore_test

import (
	"bytes"
	"errors"
	"net"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/pgtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore"
)

// fault is what the network does with one statement. send passes it on to the
// server, now or later. Unless fault returns true, the client's side is then cut.
type fault func(send func()) (connected bool)

func dropped(func()) bool { return false }

// faultyConn applies the next fault to each statement about the key "doubtful".
type faultyConn struct {
	net.Conn
	faults chan fault
	cut    atomic.Bool
}

// cancelRequest opens the packet by which the driver tries to stop a statement that it has lost.
var cancelRequest = []byte{0, 0, 0, 16, 0x04, 0xd2, 0x16, 0x2e}

func (c *faultyConn) Write(p []byte) (int, error) {
	if c.cut.Load() || bytes.HasPrefix(p, cancelRequest) {
		return 0, net.ErrClosed
	}
	if !bytes.Contains(p, []byte("doubtful")) || len(c.faults) == 0 {
		return c.Conn.Write(p)
	}
	statement := bytes.Clone(p)
	if (<-c.faults)(func() { _, _ = c.Conn.Write(statement) }) {
		return len(p), nil
	}
	c.cut.Store(true)
	return len(p), net.ErrClosed
}

func (c *faultyConn) Read(p []byte) (int, error) {
	if c.cut.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Read(p)
}

// Close leaves the server's side of a cut connection open, as a broken network does.
func (c *faultyConn) Close() error {
	if c.cut.Load() {
		return nil
	}
	return c.Conn.Close()
}

// doubt is a store behind a faulty network, and a claim to send through it.
type doubt struct {
	*testing.T
	faults         chan fault
	store, witness *pgstore.Store
	claim          core.Claim
	// before is what the key's next claim must find if this one is taken back.
	before core.State
}

func inDoubt(t *testing.T, test func(doubt)) {
	t.Parallel()
	for name, takeover := range map[string]bool{"a new key": false, "a takeover": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := pgtest.URL(t)
			d := doubt{T: t, faults: make(chan fault, 8), claim: testdb.NewClaim("doubtful"), before: core.Claimed}
			d.witness = open(t, pool(t, url, 0), pgstore.Options{})
			d.store = open(t, poolThrough(t, url, func(c net.Conn) net.Conn { return &faultyConn{Conn: c, faults: d.faults} }), pgstore.Options{})
			if takeover {
				dead := testdb.NewClaim("doubtful")
				dead.Lease = 0
				testdb.Expect(t, d.witness, dead, core.Claimed)
				testdb.Must(t, d.witness.SaveStep(t.Context(), dead, "step", []byte("result")))
				d.claim.Replaces, d.before = dead.Owner, core.Abandoned
			}
			// The table shows that a claim committed even once it has been taken back.
			testdb.Exec(t, d.witness.DB(), `CREATE TABLE landings ();
				CREATE FUNCTION landed() RETURNS trigger LANGUAGE plpgsql AS $$
				BEGIN INSERT INTO landings DEFAULT VALUES; RETURN NULL; END $$;
				CREATE TRIGGER landed AFTER INSERT OR UPDATE ON idemkit_records FOR EACH ROW EXECUTE FUNCTION landed()`)
			test(d)
		})
	}
}

func (d doubt) await(what, count string) {
	d.Helper()
	testdb.Eventually(d, what, func() bool { return testdb.Count(d, d.witness.DB(), count) > 0 })
}

func (d doubt) replyLost(send func()) bool {
	send()
	d.await("the claim has landed", `SELECT count(*) FROM landings`)
	return false
}

func (d doubt) failsAfter(cause string, faults ...fault) {
	d.Helper()
	for _, f := range faults {
		d.faults <- f
	}
	_, err := d.store.Claim(d.Context(), d.claim)
	testdb.Names(d, err, cause)
}

func (d doubt) isTakenBack() {
	d.Helper()
	d.await("the claim has landed", `SELECT count(*) FROM landings`)
	testdb.Eventually(d, "it is taken back", func() bool {
		entry, err := d.witness.Admin().Show(d.Context(), d.claim.ID)
		return errors.Is(err, core.ErrNotFound) || entry.State == core.Abandoned && entry.Steps == 1
	})
	testdb.Expect(d, d.store, testdb.NewClaim("doubtful"), d.before)
}

func TestAClaimWhoseReplyIsLostIsRecognisedOnRetry(t *testing.T) {
	inDoubt(t, func(d doubt) {
		d.faults <- d.replyLost
		testdb.Finish(d, d.store, d.claim, []byte("answer"))
	})
}

func TestAClaimThatLandedUnseenIsTakenBack(t *testing.T) {
	inDoubt(t, func(d doubt) {
		d.failsAfter("cannot be written", d.replyLost, dropped, dropped)
		d.isTakenBack()
	})
}

func TestAClaimThatLandsLateIsTakenBack(t *testing.T) {
	inDoubt(t, func(d doubt) {
		var sendClaim func()
		delayed := func(send func()) bool { sendClaim = send; return false }
		passed := func(send func()) bool { send(); return true }
		overtaken := func(send func()) bool { d.replyLost(sendClaim); return passed(send) }
		d.failsAfter("cannot be written", delayed, dropped, passed, overtaken) // The first undo finds nothing.
		d.isTakenBack()
	})
}

func TestAClaimWhoseRetryMeetsItsOwnLockIsTakenBack(t *testing.T) {
	inDoubt(t, func(d doubt) {
		stall, err := d.witness.DB().Begin()
		testdb.Must(d, err)
		testdb.Exec(d, stall, `LOCK landings IN SHARE MODE`)
		d.failsAfter("the reply to a claim was lost", func(send func()) bool {
			send()
			d.await("the claim is stalled", `SELECT count(*) FROM pg_locks WHERE relation = 'landings'::regclass AND NOT granted
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
			return false
		})
		testdb.Must(d, stall.Rollback())
		d.isTakenBack()
	})
}

func TestAClaimWhoseRetryIsRefusedIsTakenBack(t *testing.T) {
	inDoubt(t, func(d doubt) {
		d.failsAfter("does not exist", d.replyLost, func(send func()) bool {
			testdb.Exec(d, d.witness.DB(), `ALTER TABLE idemkit_records RENAME TO away`)
			send()
			return true
		})
		testdb.Exec(d, d.witness.DB(), `ALTER TABLE away RENAME TO idemkit_records`)
		d.isTakenBack()
	})
}

func TestWhatVouchesForAnEarlierCommitWaitsForTheStandby(t *testing.T) {
	store, _ := onItsOwnServer(t)
	ctx, db, done, running := t.Context(), store.DB(), testdb.NewClaim("done"), testdb.NewClaim("running")
	testdb.Finish(t, store, done, []byte("answer"))
	testdb.Expect(t, store, running, core.Claimed)
	testdb.Must(t, store.SaveStep(ctx, running, "step", []byte("result")))
	// waits reports whether call waits for the standby, and if so lets it go on.
	waits := func(call func() error) (waited bool) {
		answer := make(chan error, 1)
		go func() { answer <- call() }()
		testdb.Eventually(t, "the call ends", func() bool {
			waited = waited || testdb.Count(t, db, `SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`) > 0
			return len(answer) > 0
		})
		testdb.Must(t, <-answer)
		return waited
	}
	testdb.Exec(t, db, `ALTER SYSTEM SET synchronous_standby_names = absent`)
	testdb.Exec(t, db, `SELECT pg_reload_conf()`)
	testdb.Eventually(t, "a readiness probe waits", func() bool { return waits(func() error { return store.Ready(ctx) }) })

	for name, call := range map[string]func() error{
		"a replay":        func() error { _, err := store.Claim(ctx, testdb.NewClaim("done")); return err },
		"a repeated save": func() error { return store.Save(ctx, done, []byte("answer")) },
		"a loaded step":   func() error { _, err := store.LoadStep(ctx, running, "step"); return err },
		"a repeated step": func() error { return store.SaveStep(ctx, running, "step", []byte("result")) },
	} {
		if !waits(call) {
			t.Errorf("%s did not wait", name)
		}
	}
}

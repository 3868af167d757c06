package adaptertest

import (
	"context"
	"io"
	"strings"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// Ledger is a table that handlers write to in atomic mode.
type Ledger struct {
	site  *Site
	store testdb.Store
}

// NewLedger creates the table, and checks it on behalf of site.
func NewLedger(site *Site, store testdb.Store) Ledger {
	_, err := store.DB().ExecContext(site.t.Context(), "create table ledger (note text not null)")
	must(site.t, err)
	return Ledger{site, store}
}

// Insert writes a row in the transaction of the request that ctx belongs to.
func Insert(ctx context.Context) error {
	tx, err := core.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(context.WithoutCancel(ctx), "insert into ledger values ($1)", core.Key(ctx))
	}
	return err
}

// Holds checks how many rows are committed.
func (l Ledger) Holds(want int) {
	t := l.site.t
	t.Helper()
	var rows int
	must(t, l.store.DB().QueryRowContext(t.Context(), "select count(*) from ledger").Scan(&rows))
	Equal(t, "rows", rows, want)
}

// serveAtomic starts a handler that inserts a row, and then does as h does.
func (r *rig) serveAtomic(config core.Config, h Handler) (*Site, Ledger) {
	config.Atomic = true
	s := r.serve(config, func(c Call) {
		if err := Insert(c.Native()); err != nil {
			c.Reply(599, err.Error())
			return
		}
		h(c)
	})
	return s, NewLedger(s, r.store)
}

var atomicCases = []testCase{
	{"atomic writes commit below 400 and roll back from there", func(r *rig) {
		s, ledger := r.serveAtomic(core.Config{Policy: core.QX()}, numbered())
		s.Replays(Post, 201)
		s.Replays(asking(303), 303) // which QX stores only because it wrote
		ledger.Holds(2)
		s.Replays(asking(422), 422)
		s.Reruns(asking(400), 400)
		s.Reruns(asking(500), 500)
		ledger.Holds(2)

		s.Reruns(Post.Key(), 201)
		s.Reruns(Post.Method("PUT"), 201)
		s.Reruns(asking(400).Key(), 400)
		ledger.Holds(6)
	}},
	{"atomic writes roll back on an error or a panic", func(r *rig) {
		s, ledger := r.serveAtomic(core.Config{}, func(c Call) {
			if c.Header("X-Status") == "" {
				c.Reply(201, "half")
				panic("on purpose")
			}
			c.Fail(422)
		})
		s.Replays(asking(422), 422)
		s.Reruns(asking(422).Key(), 422).Says(Failure(422).Error())
		s.Reruns(Post, 500)
		s.Reruns(Post.Key(), 500)
		ledger.Holds(0)
	}},
	{"atomic writes roll back under a response past the cap", func(r *rig) {
		s, ledger := r.serveAtomic(core.Config{MaxResponseBytes: 10}, sized)
		for _, request := range []Request{Post, Post.Key(), Post.With("X-Stream", "1")} {
			s.Do(request.With("X-Size", "11")).Refused(500, "idempotency_response_too_large").Has("Location")
		}
		ledger.Holds(0)
		s.Replays(Post.With("X-Size", "10"), 201)
		ledger.Holds(1)
	}},
	{"atomic writes roll back with a lost claim", func(r *rig) {
		// The store knows the claim under another owner than the commit shows.
		s, ledger := r.serveAtomic(core.Config{Store: stalled(r.store)}, numbered())
		s.Do(Post).Refused(503, "idempotency_commit_failed")
		ledger.Holds(0)
	}},
	{"a transaction kept past its request is dead", func(r *rig) {
		kept := make(chan core.DBTX, 1)
		s, ledger := r.serveAtomic(core.Config{}, func(c Call) {
			tx, _ := core.Tx(c.Context())
			kept <- tx
			c.Reply(201, "done")
		})
		s.Do(Post).Fresh(201)
		_, err := Receive(r.T, kept).ExecContext(r.Context(), "insert into ledger values ('late')")
		if err == nil || !strings.Contains(err.Error(), "transaction is over") {
			r.Fatalf("a late write gave %v", err)
		}
		ledger.Holds(1)
	}},
	{"Tx names the fix on an engine that is not atomic", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) { c.Reply(200, Insert(c.Native()).Error()) })
		for _, request := range []Request{Post, Post.Key()} {
			Equal(r.T, "it names the field", strings.Contains(s.Do(request).Body, "Config.Atomic"), true)
		}
	}},
	{"an atomic engine leaves alone a request with no key and no transaction", func(r *rig) {
		handler := func(c Call) {
			if c.Header("X-Status") == "422" {
				c.Fail(422)
				return
			}
			c.AddHeader("Set-Cookie", "a=1")
			sized(c)
		}
		s, bare := r.serve(core.Config{Atomic: true, MaxResponseBytes: 10}, handler), r.serve(core.Config{}, handler)
		large := Post.With("X-Size", "100")
		for _, request := range []Request{Post, Post.With("X-Size", "5"), large, large.With("X-Stream", "1"), asking(422), Post.To("/nowhere")} {
			Equal(r.T, "the answer", s.Do(request.Key()).String(), bare.Do(request.Key()).String())
		}
	}},
	{"an atomic engine lets a request with no key stream", func(r *rig) { streamsWithNoKey(r, core.Config{Atomic: true}) }},
}

func streamsWithNoKey(r *rig, config core.Config) {
	source, feed := io.Pipe()
	defer feed.Close()
	s := r.serve(config, func(c Call) { c.Stream(200, source) })
	conn := s.Dial(Head("/things", "Content-Length: 0"))
	go func() { _, _ = io.WriteString(feed, "first event") }()
	_, err := conn.Read(make([]byte, 1)) // while the stream is still open
	must(r.T, err)
}

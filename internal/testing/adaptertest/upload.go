package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
)

// serveBilled starts an atomic site whose middleware writes a row before the handler,
// which answers with a digest of the body.
func (r *rig) serveBilled(config core.Config, beforeWrite func(Call)) (*Site, Ledger) {
	config.Atomic = true
	billing := Layer{Func: func(c Call, next func()) {
		beforeWrite(c)
		if err := Insert(c.Context()); err != nil {
			c.AddHeader("X-Billing", err.Error())
		}
		next()
	}}
	s := r.serveApp(config, App{Layers: []Layer{{}, billing}, Streaming: true, Handler: func(c Call) { c.Reply(201, digest(c.Body())) }})
	return s, NewLedger(s, r.store)
}

var uploadCases = []testCase{
	{"no write waits for a slow upload", func(r *rig) {
		arrived := make(chan struct{}, 8)
		s, ledger := r.serveBilled(core.Config{TxTimeout: 2 * patience, Lease: 6 * patience}, func(Call) { arrived <- struct{}{} })
		body := pattern(40_000)
		slow := s.Dial(Head("/things", "Content-Length: 40000") + body[:20_000])
		Receive(r.T, arrived)
		for i := range 5 { // On SQLite these would wait behind the upload's transaction.
			s.Do(Post.Key(fmt.Sprint(i))).Fresh(201)
		}
		_, err := io.WriteString(slow, body[20_000:])
		must(r.T, err)
		s.Read(slow).Fresh(201).Says(digest(strings.NewReader(body)))
		ledger.Holds(6)
	}},
	{"a write that waits for an upload keeps its deadline", func(r *rig) {
		failed := make(chan error, 1)
		s := r.serveApp(core.Config{Atomic: true}, App{Layers: []Layer{{}}, Streaming: true, Handler: func(c Call) {
			ctx, cancel := context.WithTimeout(c.Context(), 20*time.Millisecond)
			defer cancel()
			failed <- Insert(ctx)
			c.Reply(503, "")
		}})
		ledger, stalled := NewLedger(s, r.store), s.Dial(Head("/things", "Content-Length: 40000")+pattern(20_000))
		Equal(r.T, "it timed out", errors.Is(Receive(r.T, failed), context.DeadlineExceeded), true)
		must(r.T, stalled.Close())
		ledger.Holds(0)
	}},
	{"an upload that is read ahead reaches the handler whole", func(r *rig) {
		const peeked = 100
		s, ledger := r.serveBilled(core.Config{}, func(c Call) { _, _ = io.CopyN(io.Discard, c.Body(), peeked) })
		for _, size := range []int{peeked, 50_000, 3 << 20} {
			request := Post.Key().Body("video/mp4", pattern(size))
			want := digest(strings.NewReader(request.body[peeked:]))
			s.Do(request).Fresh(201).Says(want)
			s.Do(request.Chunked()).Fresh(201).Says(want)
		}
		ledger.Holds(6)
	}},
	{"a write can begin while the handler reads its upload", func(r *rig) {
		s := r.serveApp(core.Config{Atomic: true}, App{Layers: []Layer{{}}, Streaming: true, Handler: func(c Call) {
			ctx, written := c.Context(), make(chan error)
			go func() { written <- Insert(ctx) }()
			sum := digest(c.Body())
			c.Reply(201, fmt.Sprint(sum, <-written))
		}})
		ledger, body := NewLedger(s, r.store), pattern(3<<20)
		s.Do(Post.Key().Body("video/mp4", body)).Fresh(201).Says(digest(strings.NewReader(body)) + "<nil>")
		ledger.Holds(1)
	}},
	{"a write before an upload past the limit is refused", func(r *rig) {
		s, ledger := r.serveBilled(core.Config{MaxRequestBytes: 1000}, func(c Call) {
			if c.Header("X-Read-First") != "" {
				_, _ = io.Copy(io.Discard, c.Body())
			}
		})
		long := Post.Key().Body("video/mp4", pattern(1001))
		s.Do(long).Refused(413, codeTooLarge)
		s.Do(long.Chunked()).Refused(413, codeTooLarge)
		s.Logged("read the body before the first write", 2)
		ledger.Holds(0)
		s.Do(long.With("X-Read-First", "1")).Fresh(201)
		s.Do(Post.Key().Body("video/mp4", pattern(1000))).Fresh(201)
		ledger.Holds(2)
	}},
}

// uploadBoundCases measure the whole process.
var uploadBoundCases = []testCase{
	{"a stalled upload costs only what has arrived", func(r *rig) {
		s := r.serveApp(core.Config{}, App{Layers: []Layer{{}}, Streaming: true, Handler: numbered()})
		r.Setenv("TMPDIR", filepath.Join(r.TempDir(), "missing")) // so that opening a file shows, as a 503
		start := pattern(33 << 10)
		stall := func(text string) Answer {
			conn := s.Dial(text)
			defer conn.Close()
			must(r.T, conn.CloseWrite())
			return s.Read(conn)
		}
		r.allocates(10<<20, func() {
			for range 10 {
				stall(Head("/things", "Idempotency-Key: k", "Content-Length: 30000000")+start).Refused(400, core.CodeBodyUnreadable)
				stall(Head("/things", "Idempotency-Key: k", "Content-Length: 1000000")+start).Refused(400, core.CodeBodyUnreadable)
				stall(Head("/things", "Idempotency-Key: chunked", "Transfer-Encoding: chunked") + "f0000\r\n" + start)
			}
		})
	}},
	{"a form with long names waits for memory, and one with a large file does not", func(r *rig) {
		g := r.gate()
		policy := core.Policy{Normalize: func(c *core.Compared) {
			if c.Path == "/things/crowd" {
				g.pass()
			}
		}}
		impatient := Layer{Func: func(c Call, next func()) { // A request that has to wait gets 503.
			ctx, cancel := context.WithCancel(c.Context())
			cancel()
			c.SetContext(ctx)
			next()
		}}
		s := r.serveApp(core.Config{Policy: policy}, App{Layers: []Layer{impatient, {}}, Streaming: true, Handler: numbered()})
		var crowd []<-chan Answer
		for i := range 8 { // all the room that bodies of up to 1 MiB have
			crowd = append(crowd, s.Go(Post.Key(fmt.Sprint(i)).To("/things/crowd").Body("video/mp4", pattern(1<<20))))
			g.await()
		}
		form := func(parts int, name, content string) Request {
			part := "--b\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + content + "\r\n"
			return Post.Body("multipart/form-data; boundary=b", strings.Repeat(part, parts)+"--b--\r\n").Chunked()
		}
		long := strings.Repeat("x", 3000)
		s.Do(form(300, long, "1")).Refused(503, core.CodeStoreUnavailable)
		s.Do(form(1, strings.Repeat(long, 300), "1")).Refused(503, core.CodeStoreUnavailable)
		s.Do(form(300, "f", long).Key("file")).Fresh(201)
		g.open()
		for _, answer := range crowd {
			Receive(r.T, answer).Fresh(201)
		}
		s.Replays(form(300, long, "1"), 201)
	}},
}

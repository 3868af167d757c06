package adaptertest

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/idemkit/idemkit/core"
)

// endless is a body that costs the client no memory.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// allocates fails if the whole process, client included, allocates more than
// most bytes during f. That also bounds the growth of the heap.
func (r *rig) allocates(most uint64, f func()) {
	r.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	used := after.TotalAlloc - before.TotalAlloc
	r.Logf("allocated %.1f MiB", float64(used)/(1<<20))
	if used > most {
		r.Fatalf("allocated %d bytes, want at most %d", used, most)
	}
}

// watchSpool returns a check that no temporary file is left, named or open.
func (r *rig) watchSpool() func() {
	dir := r.TempDir()
	r.Setenv("TMPDIR", dir)
	return func() {
		r.Helper()
		named, err := os.ReadDir(dir)
		must(r.T, err)
		Equal(r.T, "temporary files", len(named), 0)
		Equal(r.T, "open temporary files", len(openUnder(dir)), 0)
	}
}

// openUnder returns a path to each file of dir that this process has open, on Linux.
func openUnder(dir string) (paths []string) {
	open, _ := filepath.Glob("/proc/self/fd/*")
	for _, path := range open {
		if target, _ := os.Readlink(path); strings.HasPrefix(target, dir) {
			paths = append(paths, path)
		}
	}
	return paths
}

var boundCases = []testCase{
	{"a large upload waits on disk", func(r *rig) {
		const size = 30 << 20
		clean := r.watchSpool()
		s := r.serveApp(core.Config{}, App{Layers: []Layer{{}}, Streaming: true, Handler: func(c Call) {
			if c.Header("X-Panic") != "" {
				panic("on purpose")
			}
			n, _ := io.Copy(io.Discard, c.Body())
			c.Reply(201, strings.Repeat("M", int(n>>20)))
		}})
		upload := func(request Request, size int64) Answer {
			return s.send(r.Context(), request.Body("video/mp4", ""), io.LimitReader(endless{}, size))
		}
		r.allocates(6<<20, func() { upload(Post, size).Fresh(201).Says(strings.Repeat("M", 30)) })
		s.Event(core.Ran)
		upload(Post, 2<<20).Refused(422, codeReused)
		s.Event(core.Reused)
		upload(Post.Key("other").With("X-Panic", "1"), 2<<20).Fresh(500)
		s.Event(core.Freed)
		clean()
	}},
	{"a large JSON body waits on disk, unreadable", func(r *rig) {
		r.watchSpool()
		g := r.gate()
		s := r.serveApp(core.Config{}, App{Layers: []Layer{{}}, Streaming: true, Handler: g.before(func(c Call) { c.Reply(201, digest(c.Body())) })})
		text := `"` + strings.Repeat("a marker", 1<<18) + `"`
		running := s.Go(Post.JSON(`{"b":1,"a":` + text + `}`))
		g.await()
		for _, path := range openUnder(os.TempDir()) {
			spooled, err := os.ReadFile(path)
			must(r.T, err)
			Equal(r.T, "the file holds the body", len(spooled) > len(text), true)
			Equal(r.T, "the file is readable", strings.Contains(string(spooled), "marker"), false)
		}
		Equal(r.T, "a file is open", len(openUnder(os.TempDir())) == 1, runtime.GOOS == "linux")
		g.open()
		first := Receive(r.T, running).Fresh(201).Says(digest(strings.NewReader(`{"b":1,"a":` + text + `}`)))
		s.Do(Post.JSON(`{"a":` + text + `, "b":1}`).Chunked()).Replays(first)
	}},
	{"an endless body is cut off", func(r *rig) {
		clean := r.watchSpool()
		s := r.serveApp(core.Config{MaxRequestBytes: 8 << 20}, App{Layers: []Layer{{}}, Streaming: true, Handler: numbered()})
		r.allocates(4<<20, func() {
			conn := s.Dial(Head("/things", "Idempotency-Key: k", "Transfer-Encoding: chunked"))
			go func() {
				chunk := []byte("8000\r\n" + strings.Repeat("x", 0x8000) + "\r\n")
				for err := error(nil); err == nil; { // until either side closes
					_, err = conn.Write(chunk)
				}
			}()
			s.Read(conn).Refused(413, codeTooLarge)
			_ = conn.Close()
		})
		s.Event(core.Refused)
		clean()
		s.Replays(Post, 201)
	}},
	{"deep JSON is compared by bytes", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		deep := Post.JSON(strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000))
		r.allocates(8<<20, func() { s.Replays(deep, 201) })
	}},
	{"a form of 100,000 parts is compared by bytes", func(r *rig) {
		s := r.serveApp(core.Config{}, App{Layers: []Layer{{}}, Streaming: true, Handler: numbered()})
		part := "--b\r\nContent-Disposition: form-data; name=f\r\n\r\n1\r\n"
		form := Post.Body("multipart/form-data; boundary=b", strings.Repeat(part, 100_000)+"--b--\r\n")
		// Chunked, or fiber v2 would parse the form itself, and refuse it before any middleware.
		// Only a tenth of the parts are read, and what that allocates is garbage at once.
		r.allocates(64<<20, func() { s.Do(form.Chunked()).Fresh(201) })
	}},
}

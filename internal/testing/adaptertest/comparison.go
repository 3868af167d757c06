package adaptertest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"mime/multipart"
	"strings"
	"sync"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

type formPart struct{ field, filename, content string }

func withForm(r Request, boundary string, parts ...formPart) Request {
	var body strings.Builder
	w := multipart.NewWriter(&body)
	_ = w.SetBoundary(boundary) // nothing here fails on a valid boundary and a builder
	for _, p := range parts {
		if p.filename == "" {
			_ = w.WriteField(p.field, p.content)
			continue
		}
		file, _ := w.CreateFormFile(p.field, p.filename)
		_, _ = io.WriteString(file, p.content)
	}
	_ = w.Close()
	return r.Body(w.FormDataContentType(), body.String())
}

// pair is two requests, and whether each kind of comparison takes them for one.
type pair struct {
	name               string
	first, second      Request
	byMeaning, byBytes bool
}

func pairs() []pair {
	const encoded = "application/x-www-form-urlencoded"
	a, b, c, file := formPart{"a", "", "1"}, formPart{"b", "", "2"}, formPart{"c", "", "3"}, formPart{"f", "x.txt", "text"}
	form, large := withForm(Post, "one", a, b, c, file), strings.Repeat("x", 1<<20+1)
	zipped := Post.With("Content-Encoding", "gzip")
	return []pair{
		{"method", Post, Post.Method("PATCH"), false, false},
		{"query", Post, Post.To("/things?preview=1"), false, false},
		{"path", Post.To("/things/1"), Post.To("/things/2"), false, false},
		{"escaped slash", Post.To("/things/a%2Fb"), Post.To("/things/a/b"), false, false},
		{"escaped letter", Post.To("/things/%61"), Post.To("/things/a"), false, false},
		{"last byte", Post.Body("text/plain", large+"1"), Post.Body("text/plain", large+"2"), false, false},
		{"long id", Post.JSON(`{"id":9007199254740992001}`), Post.JSON(`{"id":9007199254740992002}`), false, false},
		{"array order", Post.JSON(`[1,2]`), Post.JSON(`[2,1]`), false, false},
		{"repeated field order", Post.To("/things?a=1&a=2"), Post.To("/things?a=2&a=1"), false, false},
		{"bad gzip", zipped.JSON("not gzip 1"), zipped.JSON("not gzip 2"), false, false},
		{"file name", form, withForm(Post, "one", a, b, c, formPart{"f", "y.txt", "text"}), false, false},
		{"file content", form, withForm(Post, "one", a, b, c, formPart{"f", "x.txt", "texT"}), false, false},
		{"nested members", Post.JSON(`{"o":{"a":1,"b":"A"}}`), Post.JSON(`{"o": {"b":"\u0041","a":1}}`), true, false},
		{"query order", Post.To("/things?a=1&b=2"), Post.To("/things?b=2&a=1"), true, false},
		{"form order", Post.Body(encoded, "a=1&b=2"), Post.Body(encoded, "b=2&a=1"), true, false},
		{"boundary", form, withForm(Post, "two", a, b, c, file), true, false},
		{"part order", form, withForm(Post, "one", file, c, b, a), true, true},
		{"chunked form", form, form.Chunked(), true, true},
		{"chunked", Post, Post.Chunked(), true, true},
		{"broken JSON", Post.JSON(`{"a":`), Post.JSON(`{"a":`), true, true},
	}
}

func (p pair) check(s *Site, first Answer, comparison core.Comparison) {
	s.t.Helper()
	s.t.Log(p.name)
	if second := s.Do(p.second.Key(p.name)); comparison == core.ByMeaning && p.byMeaning || p.byBytes {
		second.Replays(first)
	} else {
		second.Refused(422, codeReused)
	}
}

func compare(comparison core.Comparison, streaming bool) func(*rig) {
	return func(r *rig) {
		s := r.serveApp(core.Config{Policy: core.Policy{Compare: comparison}}, App{Layers: []Layer{{}}, Handler: numbered(), Streaming: streaming})
		for _, p := range pairs() {
			p.check(s, s.Do(p.first.Key(p.name)).Fresh(201), comparison)
		}
	}
}

func digest(r io.Reader) string {
	h := sha256.New()
	n, err := io.Copy(h, r)
	return fmt.Sprintf("%d %x %v", n, h.Sum(nil), err)
}

// readBack answers with a digest of the body, or of the file in its form.
func readBack(c Call) {
	if !strings.HasPrefix(c.Header("Content-Type"), "multipart/") {
		c.Reply(201, digest(c.Body()))
		return
	}
	form, err := c.Form()
	if err != nil {
		c.Reply(400, err.Error())
		return
	}
	file, err := form.File["f"][0].Open()
	if err != nil {
		c.Reply(400, err.Error())
		return
	}
	defer file.Close()
	c.Reply(201, digest(file))
}

var comparisonCases = []testCase{
	{"requests are compared by meaning", compare(core.ByMeaning, false)},
	{"requests are compared by bytes", compare(core.ByBytes, true)},
	{"a target in absolute form is the same request", func(r *rig) {
		s := r.serve(core.Config{}, numbered())
		first := s.Do(Post.JSON("").To("/things/a?b=1")).Fresh(201)
		s.Read(s.Dial(Head("http://test/things/a?b=1", "Idempotency-Key: k", "Content-Length: 0"))).Replays(first)
	}},
	{"the handler gets the body as sent", func(r *rig) {
		for _, streaming := range []bool{false, true} {
			s := r.serveApp(core.Config{}, App{Layers: []Layer{{}}, Handler: readBack, Streaming: streaming})
			if streaming {
				spooled := pattern(1<<20 + 1)
				s.Do(Post.Body("text/plain", spooled)).Fresh(201).Says(digest(strings.NewReader(spooled)))
			}
			for i, text := range []string{"", `{"b": 2, "a": 1}`, pattern(40_000)} {
				plain, form := Post.Body("text/plain", text), withForm(Post, "b", formPart{"f", "f.txt", text})
				for j, request := range []Request{Post.JSON(text).With("Expect", "100-continue"), plain.Chunked(), form, form.Chunked()} {
					s.Do(request.Key(fmt.Sprint(streaming, i, j))).Fresh(201).Says(digest(strings.NewReader(text)))
				}
			}
		}
	}},
	{"reused buffers do not leak between requests", func(r *rig) {
		s := r.serve(core.Config{}, func(c Call) {
			body, _ := io.ReadAll(c.Body())
			c.AddHeader("X-Echo", c.Header(keyHeader))
			c.Reply(201, string(body))
		})
		count := 1000
		if r.router.NetHTTP { // which pools no strings
			count = 40
		}
		for _, check := range []func(Answer, int) Answer{Answer.Fresh, Answer.Replayed} {
			answers := make([]Answer, count)
			var senders sync.WaitGroup
			for sender := range 8 {
				senders.Go(func() {
					for i := sender; i < count; i += 8 {
						answers[i] = s.Do(Post.Key(fmt.Sprintf("%04d", i)).JSON(fmt.Sprintf(`"%04d"`, i)))
					}
				})
			}
			senders.Wait()
			for i, a := range answers {
				check(a, 201).Has("X-Echo", fmt.Sprintf("%04d", i)).Says(fmt.Sprintf(`"%04d"`, i))
			}
		}
		s.Ran(count)
	}},
}

// ReplayAcross writes records under each router, and retries them under all.
func ReplayAcross(t *testing.T, routers []Router) {
	store := testdb.SQLite(t).Open(t)
	var sites []*Site
	for _, router := range routers {
		r := &rig{T: t, router: router, store: store}
		sites = append(sites, r.serve(core.Config{}, func(c Call) {
			c.AddHeader("Link", "</a>")
			c.AddHeader("Link", "</b>")
			c.Reply(201, "<html>"+router.Name) // with no type, so that each router has its own guess
		}))
	}
	for i, writer := range sites {
		for _, p := range pairs() {
			if !p.byMeaning && !strings.HasPrefix(p.name, "escaped") {
				continue
			}
			p.name = routers[i].Name + " " + p.name
			first := writer.Do(p.first.Key(p.name)).Fresh(201)
			for _, reader := range sites {
				reader.Do(p.first.Key(p.name)).Replays(first)
				p.check(reader, first, core.ByMeaning)
			}
		}
	}
}

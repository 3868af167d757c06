package idemadmin_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func anyone(*http.Request) bool { return true }

// shop is an app whose charges end with its failure, until that is set to nil.
type shop struct {
	*testing.T
	store   core.Store
	admin   core.Admin
	engine  *core.Engine
	jobs    map[string]*core.Job[string, string]
	failure error
	// downstream has the latest key of each step.
	downstream map[string]string
}

var errTimeout = errors.New("the provider timed out")

func newShop(t *testing.T, db testdb.Database, secrets ...[]byte) *shop {
	store := db.Open(t)
	engine, err := core.New(core.Config{Store: store, Secrets: secrets, Logger: slog.New(slog.DiscardHandler)})
	testdb.Must(t, err)
	s := &shop{T: t, store: store, admin: store.Admin(), engine: engine, downstream: map[string]string{}, jobs: map[string]*core.Job[string, string]{}}
	for _, name := range []string{"checkout", "refund"} {
		s.jobs[name] = core.NewJob(engine, name, func(ctx context.Context, _ string) (string, error) { return s.steps(ctx) })
	}
	return s
}

func (s *shop) steps(ctx context.Context) (result string, err error) {
	for _, name := range []string{"reserve", "charge"} {
		result, err = core.Step(ctx, name, func(_ context.Context, key string) (string, error) {
			if s.downstream[name] = key; name == "charge" {
				return "receipt 9", s.failure
			}
			return "hold 7", nil
		})
		if err != nil {
			break
		}
	}
	return result, err
}

// run calls a job under a key. With no job's name it calls the same steps as plain ones.
func (s *shop) run(job, key, input string, failure error) error {
	s.failure = failure
	_, err := core.Do(s.Context(), s.engine, core.Call{Scope: "caller", Key: key}, func(ctx context.Context) (string, error) {
		if job == "" {
			return s.steps(ctx)
		}
		return s.jobs[job].Run(ctx, input)
	})
	return err
}

func (s *shop) park(job, key, input, reason string) {
	s.Helper()
	testdb.Names(s, s.run(job, key, input, core.Park(errors.New(reason))), reason)
}

// crash leaves a request's key as the death of its process would.
func (s *shop) crash(key, route string) core.Claim {
	claim := testdb.NewClaim(key)
	claim.Route, claim.Recovery = route, core.RecoverByHand
	testdb.Expect(s, s.store, claim, core.Claimed)
	claim.Lease = 0
	testdb.Must(s, s.store.Renew(s.Context(), claim))
	return claim
}

// open serves the page behind a stripped prefix, and visits it.
func (s *shop) open(options idemadmin.Options) page {
	mux := http.NewServeMux()
	mux.Handle("/ops/keys/", http.StripPrefix("/ops/keys", idemadmin.New(s.admin, options)))
	server := httptest.NewServer(mux)
	s.Cleanup(server.Close)
	return visit(s.T, "GET", server.URL+"/ops/keys/", "")
}

// page is what a browser holds after a request and its redirects.
type page struct {
	*testing.T
	*http.Response
	root *html.Node
}

func visit(t *testing.T, method, address, form string, headers ...string) page {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form))
	testdb.Must(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	testdb.Must(t, err)
	defer response.Body.Close()
	root, err := html.Parse(response.Body)
	testdb.Must(t, err)
	return page{t, response, root}
}

func (p page) all(tag string) (found []*html.Node) {
	for n := range p.root.Descendants() {
		if n.Type == html.ElementNode && n.Data == tag {
			found = append(found, n)
		}
	}
	return found
}

func attr(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func textOf(n *html.Node) string {
	var b strings.Builder
	for d := range n.Descendants() {
		if d.Type == html.TextNode {
			b.WriteString(d.Data)
		}
	}
	return strings.Join(strings.Fields(b.String()), " ")
}

func (p page) text() string { return textOf(p.all("body")[0]) }

// shows wants a status, and these texts in this order.
func (p page) shows(status int, texts ...string) page {
	p.Helper()
	if p.StatusCode != status {
		p.Fatalf("got status %d, want %d: %s", p.StatusCode, status, p.text())
	}
	rest := p.text()
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			p.Fatalf("the page lacks %q, or has it too early: %s", text, p.text())
		}
	}
	return p
}

func (p page) lacks(texts ...string) page {
	p.Helper()
	for _, text := range texts {
		if strings.Contains(p.text(), text) {
			p.Errorf("the page has %q: %s", text, p.text())
		}
	}
	return p
}

func (p page) resolve(reference string) string {
	address, err := p.Request.URL.Parse(reference)
	testdb.Must(p, err)
	return address.String()
}

func (p page) get(reference string) page { return visit(p.T, "GET", p.resolve(reference), "") }
func (p page) find(key string) page      { return p.get("?key=" + url.QueryEscape(key)) }

// click follows the first link with this text.
func (p page) click(text string) page {
	p.Helper()
	for _, link := range p.all("a") {
		if textOf(link) == text {
			return p.get(attr(link, "href"))
		}
	}
	p.Fatalf("the page has no link %q: %s", text, p.text())
	return p
}

// form returns the hidden fields of a question.
func (p page) form() string {
	fields := url.Values{}
	for _, input := range p.all("input") {
		if attr(input, "type") == "hidden" {
			fields.Set(attr(input, "name"), attr(input, "value"))
		}
	}
	return fields.Encode()
}

// confirm answers a question with yes.
func (p page) confirm(headers ...string) page {
	p.Helper()
	forms := p.all("form")
	last := forms[len(forms)-1]
	return visit(p.T, strings.ToUpper(attr(last, "method")), p.resolve(attr(last, "action")), p.form(), headers...)
}

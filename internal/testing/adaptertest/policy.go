package adaptertest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
)

// contract is one column of the table in docs/reference/policies.md.
type contract struct {
	name               string
	policy             core.Policy
	methods            []string
	byMeaning, quoted  bool
	reused, inProgress core.Refusal
	stored             []int
	stripe             bool
}

var statuses = []int{200, 201, 303, 400, 401, 402, 403, 404, 405, 408, 409, 413, 422, 425, 429, 500, 503}

var contracts = []contract{{
	name: "QX", policy: core.QX(), methods: []string{"POST"}, byMeaning: true,
	reused: core.Refusal{Status: 422, Code: codeReused}, inProgress: core.Refusal{Status: 409, Code: "idempotency_key_in_use"},
	stored: []int{200, 201, 409, 422},
}, {
	name: "Rumo", policy: core.Rumo(), methods: []string{"POST", "PATCH", "DELETE"},
	reused: core.Refusal{Status: 409, Code: codeReused}, inProgress: core.Refusal{Status: 409, Code: codeRunning},
	stored: []int{200, 201, 303, 400, 401, 402, 403, 404, 405, 408, 409, 413, 422, 425},
}, {
	name: "IETF", policy: core.IETF(), methods: []string{"POST", "PATCH", "DELETE"}, byMeaning: true, quoted: true,
	reused: core.Refusal{Status: 422, Code: codeReused}, inProgress: core.Refusal{Status: 409, Code: codeRunning},
	stored: []int{200, 201, 303, 400, 401, 402, 403, 404, 405, 409, 413, 422},
}, {
	name: "Stripe", policy: core.Stripe(), methods: []string{"POST"}, byMeaning: true, stripe: true,
	reused: core.Refusal{Status: 400, Code: codeReused}, inProgress: core.Refusal{Status: 409, Code: "idempotency_key_in_use"},
	stored: []int{200, 201, 303, 400, 402, 403, 404, 405, 408, 409, 413, 422, 425, 500, 503},
}}

const (
	codeReused  = "idempotency_key_reused"
	codeRunning = "idempotency_key_in_progress"
)

var policyCases = func() (cases []testCase) {
	for _, c := range contracts {
		cases = append(cases,
			testCase{c.name + " covers its methods and keys", c.methodsAndKeys},
			testCase{c.name + " stores its statuses", c.storedStatuses},
			testCase{c.name + " refuses duplicates", c.duplicates})
	}
	return cases
}()

// ifStripe returns the lines of a header that only Stripe sends.
func (c contract) ifStripe(line string) []string {
	if c.stripe {
		return []string{line}
	}
	return nil
}

func (c contract) methodsAndKeys(r *rig) {
	s := r.serve(core.Config{Policy: c.policy}, numbered())
	for _, method := range Methods {
		if request := Post.Method(method).Key(method).JSON(""); slices.Contains(c.methods, method) {
			s.Replays(request, 201).Has(keyHeader, c.ifStripe(method)...)
		} else {
			s.Reruns(request, 201)
			s.Do(request.Key("")).Fresh(201)
		}
	}
	s.Reruns(Post.Key(), 201)
	s.Replays(Post.Key(strings.Repeat("é", 255)), 201)
	s.Do(Post.Key(strings.Repeat("a", 256))).Refused(400, "invalid_parameter")

	first := s.Replays(Post.Key("a"), 201)
	if c.quoted {
		s.Do(Post.Key(`"a"`)).Replays(first)
		s.Do(Post.Key(`"a`)).Refused(400, "invalid_parameter")
	} else {
		s.Replays(Post.Key(`"a"`), 201)
		s.Replays(Post.Key(`"a`), 201)
	}
}

func (c contract) storedStatuses(r *rig) {
	retention := make(chan time.Duration, len(statuses))
	store := hooked{Store: r.store, save: func(c *core.Claim, _ []byte) error {
		retention <- c.Retention
		return nil
	}}
	s := r.serve(core.Config{Store: store, Policy: c.policy}, numbered())
	for _, status := range statuses {
		switch {
		case !slices.Contains(c.stored, status):
			s.Reruns(asking(status), status)
		case status < 500:
			s.Replays(asking(status), status)
		default:
			first := s.Do(asking(status)).Fresh(status).Has("Stripe-Should-Retry")
			s.Do(asking(status)).Replayed(status).Says(first.Body).Has("Stripe-Should-Retry", "false")
		}
	}
	Equal(r.T, "retention", Receive(r.T, retention), 24*time.Hour)
}

func (c contract) duplicates(r *rig) {
	g := r.gate()
	s := r.serve(core.Config{Policy: c.policy}, g.before(numbered()))
	request := Post.JSON(`{"a":1,"b":2}`)
	running := s.Go(request)
	g.await()
	for _, duplicate := range []Request{request, Post} { // a different one too: the first may yet free the key
		s.Do(duplicate).Refused(c.inProgress.Status, c.inProgress.Code).
			Has("Retry-After", "1").Has("Stripe-Should-Retry", c.ifStripe("true")...)
	}
	g.open()
	first := Receive(r.T, running).Fresh(201)

	reused := s.Do(Post).Refused(c.reused.Status, c.reused.Code).Has("Retry-After")
	const detail = "This idempotency key was used for a different request. Repeat that request exactly, or use a new key."
	if c.stripe {
		reused.Has("Content-Type", "application/json").
			Says(fmt.Sprintf(`{"error":{"type":"idempotency_error","code":%q,"message":%q}}`, codeReused, detail))
	} else {
		title := map[int]string{409: "Conflict", 422: "Unprocessable Entity"}[c.reused.Status]
		reused.Has("Content-Type", "application/problem+json").
			Says(fmt.Sprintf(`{"type":"about:blank","title":%q,"status":%d,"detail":%q,"code":%q}`, title, c.reused.Status, detail, codeReused))
	}

	if reordered := s.Do(Post.JSON(`{"b":2, "a":1}`)); c.byMeaning {
		reordered.Replays(first)
	} else {
		reordered.Refused(c.reused.Status, c.reused.Code)
	}
	s.Do(request).Replays(first) // no refusal has touched the record
	s.Ran(1)
}

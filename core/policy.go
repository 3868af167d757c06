package core

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Policy is an API's contract with its clients. Start from a preset and edit
// it. A field left zero takes its value from [IETF].
type Policy struct {
	// Header carries the key.
	Header string
	// Methods are those on which the key counts. On others it is ignored.
	Methods []string
	// Required refuses a request on one of Methods that has no key.
	Required bool
	// MaxKeyLength is in characters (code points), not bytes.
	MaxKeyLength int
	// OpaqueKeys takes a key as it comes. Otherwise one that opens with a quote
	// is an RFC 8941 String, and "a" and a are the same key.
	OpaqueKeys bool
	// EchoKey repeats the key in the response, under Header.
	EchoKey bool

	// Compare says when two requests with one key are the same request.
	Compare Comparison
	// Normalize, if set, edits a copy of each request before it is compared.
	// Its result is stored as a hash: if it changes, live keys read as reused.
	Normalize func(*Compared)

	// ShouldStore reports whether a response with this status is kept and replayed.
	// Any other status frees the key, unless a [Step] has begun.
	ShouldStore func(status int) bool
	// Retention is how long a response is kept, from when it was stored.
	Retention time.Duration
	// ReplayHeader is set to "true" on a replay.
	ReplayHeader string
	// RetryHeader, if set, is "true" on our answers that a client should retry,
	// and "false" on a replayed 5xx.
	RetryHeader string

	// Reused answers a key that comes back with another request.
	Reused Refusal
	// InProgress answers a key whose first request is still running.
	InProgress Refusal
	// ErrorBody renders our own answers.
	ErrorBody func(Problem) (contentType string, body []byte)
}

// Refusal is the status and code of one of our own answers.
type Refusal struct {
	Status int
	Code   string
}

// Comparison is a way to tell whether two requests are the same. Each covers
// the method, the path as sent, the query and the body, and compares a
// multipart form by its fields and files.
type Comparison int

const (
	// ByMeaning ignores the order of query and form fields, a multipart
	// boundary, and the member order, spacing and escaping of JSON.
	ByMeaning Comparison = iota
	// ByBytes takes the query, the body and a multipart boundary as sent.
	ByBytes
)

// Compared is a request as [Policy.Normalize] sees it. Edits change what is
// compared, never what the handler receives.
type Compared struct {
	// Method, Path and Query are as sent.
	Method, Path, Query string
	// MediaType is the Content-Type in lower case, without parameters.
	MediaType string
	// Body is nil for a multipart form. Set it to compare that instead of the parts.
	Body []byte
	// Header returns a request header. Append one to Query to have it compared.
	Header func(name string) string
}

func (p Policy) withDefaults() Policy {
	d := IETF()
	p.Header = http.CanonicalHeaderKey(cmp.Or(p.Header, d.Header))
	p.MaxKeyLength = cmp.Or(p.MaxKeyLength, d.MaxKeyLength)
	p.Retention = cmp.Or(p.Retention, d.Retention)
	p.ReplayHeader = http.CanonicalHeaderKey(cmp.Or(p.ReplayHeader, d.ReplayHeader))
	p.RetryHeader = http.CanonicalHeaderKey(p.RetryHeader)
	p.Reused = p.Reused.or(d.Reused)
	p.InProgress = p.InProgress.or(d.InProgress)
	if len(p.Methods) > 0 {
		d.Methods = make([]string, len(p.Methods))
		for i, m := range p.Methods {
			d.Methods[i] = strings.ToUpper(m)
		}
	}
	p.Methods = d.Methods
	if p.ShouldStore == nil {
		p.ShouldStore = d.ShouldStore
	}
	if p.ErrorBody == nil {
		p.ErrorBody = d.ErrorBody
	}
	return p
}

func (r Refusal) or(d Refusal) Refusal {
	return Refusal{cmp.Or(r.Status, d.Status), cmp.Or(r.Code, d.Code)}
}

// keyed reports whether a request is subject to the policy.
func (p *Policy) keyed(method string, hasKey bool) bool {
	return (hasKey || p.Required) && slices.Contains(p.Methods, method)
}

// storesFailures reports whether the policy stores any 5xx, and so promises no
// second run after a failure.
func (p *Policy) storesFailures() bool {
	for status := 500; status < 600; status++ {
		if p.ShouldStore(status) {
			return true
		}
	}
	return false
}

// maxRetention keeps every expiry within the range of a time.Duration.
const maxRetention = 100 * 365 * 24 * time.Hour

func (p Policy) validate() error {
	isToken := httpguts.ValidHeaderFieldName
	switch {
	case !isToken(p.Header):
		return fmt.Errorf("Policy.Header %q is not a header name", p.Header)
	case !isToken(p.ReplayHeader):
		return fmt.Errorf("Policy.ReplayHeader %q is not a header name", p.ReplayHeader)
	case p.RetryHeader != "" && !isToken(p.RetryHeader):
		return fmt.Errorf("Policy.RetryHeader %q is not a header name", p.RetryHeader)
	case p.MaxKeyLength < 0:
		return fmt.Errorf("Policy.MaxKeyLength must be positive, not %d", p.MaxKeyLength)
	case p.Compare != ByMeaning && p.Compare != ByBytes:
		return fmt.Errorf("Policy.Compare must be ByMeaning or ByBytes, not %d", p.Compare)
	case p.Retention < time.Millisecond || p.Retention > maxRetention:
		return fmt.Errorf("Policy.Retention must be from 1ms to 100 years, not %v", p.Retention)
	case p.Reused.Status < 400 || p.Reused.Status > 599:
		return fmt.Errorf("Policy.Reused.Status must be from 400 to 599, not %d", p.Reused.Status)
	case p.InProgress.Status < 400 || p.InProgress.Status > 599:
		return fmt.Errorf("Policy.InProgress.Status must be from 400 to 599, not %d", p.InProgress.Status)
	}
	for _, m := range p.Methods {
		if !isToken(m) {
			return fmt.Errorf("Policy.Methods has %q, which is not a method", m)
		}
	}
	return nil
}

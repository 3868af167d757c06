package core

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"mime"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/semaphore"
)

// Everything here decides which stored records match, so it is part of the
// format; see docs/format.md.

const (
	// maxFormBytes is the largest URL-encoded body that net/http will parse.
	maxFormBytes = 10 << 20
	// maxFields is net/url's own limit, fixed here because GODEBUG can lift that.
	maxFields = 10_000
	// maxJSONDepth bounds the work: each level of sorting copies all below it.
	maxJSONDepth = 64
)

// subject is a request as it is compared.
type subject struct {
	method, target string
	contentType    contentType
	body           *body
	header         func(name string) string
}

type contentType struct{ media, boundary string }

func parseContentType(s string) contentType {
	media, _, hasParams := strings.Cut(s, ";")
	t := contentType{media: strings.ToLower(strings.TrimSpace(media))}
	if hasParams && t.media == "multipart/form-data" {
		_, params, _ := mime.ParseMediaType(s) // with no boundary it is compared by bytes
		t.boundary = params["boundary"]
	}
	return t
}

func (t contentType) isJSON() bool {
	return t.media == "application/json" || strings.HasSuffix(t.media, "+json")
}

// fingerprint returns a hash that is equal for requests that p takes to be the same.
func (p *Policy) fingerprint(s subject) ([32]byte, error) {
	path, query := splitTarget(s.target)
	form, isForm := hashMultipart(s.body, s.contentType.boundary)
	if !isForm && s.body.form != nil {
		return [32]byte{}, errors.New("a file of the parsed form cannot be read")
	}
	if !isForm && (p.Normalize != nil || p.canonicalizes(s.contentType, s.body)) {
		defer admitToCompare(s.body.size)()
	}
	if p.Normalize != nil {
		c := Compared{Method: s.method, Path: path, Query: query, MediaType: s.contentType.media, Header: s.header}
		if !isForm {
			var err error
			if c.Body, err = s.body.clone(); err != nil {
				return [32]byte{}, err
			}
		}
		p.Normalize(&c)
		s.method, path, query, s.contentType.media = c.Method, c.Path, c.Query, c.MediaType
		s.body, isForm = &body{bytes: c.Body, size: int64(len(c.Body))}, isForm && c.Body == nil
	}

	head := parts(make([]byte, 0, 256)).add(s.method).add(path)
	if sorted, ok := p.sortFields(query); ok {
		head = head.add("fields").add(sorted)
	} else {
		head = head.add("bytes").add(query)
	}
	if isForm {
		if p.Compare == ByMeaning {
			s.contentType.boundary = ""
		}
		return sha256.Sum256(head.add("multipart").add(s.contentType.boundary).add(string(form[:]))), nil
	}
	kind, content, err := p.canonicalBody(s.contentType, s.body)
	if err != nil {
		return [32]byte{}, err
	}
	h := sha256.New()
	h.Write(binary.AppendUvarint(head.add(kind), uint64(content.size)))
	if content.file == nil {
		h.Write(content.bytes)
	} else if _, err := io.Copy(h, content.reader()); err != nil {
		return [32]byte{}, err
	}
	var sum [32]byte
	h.Sum(sum[:0])
	return sum, nil
}

// parts are length-prefixed, so that no two lists have the same bytes.
type parts []byte

func (p parts) add(s string) parts {
	return append(binary.AppendUvarint(p, uint64(len(s))), s...)
}

// splitTarget drops the scheme and host of a target in absolute form.
func splitTarget(target string) (path, query string) {
	path, query, _ = strings.Cut(target, "?")
	if _, rest, absolute := strings.Cut(path, "://"); absolute && !strings.HasPrefix(path, "/") {
		_, rest, _ = strings.Cut(rest, "/")
		path = "/" + rest
	}
	return path, query
}

// comparing bounds the large bodies that this process has in memory to compare.
// Their canonical forms take a few times as much again.
var comparing = semaphore.NewWeighted(maxComparingBytes)

const maxComparingBytes = 32 << 20

func admitToCompare(size int64) (done func()) {
	if size <= 64<<10 {
		return func() {}
	}
	size = min(size, maxComparingBytes)
	_ = comparing.Acquire(context.Background(), size) // fails only with its context
	return func() { comparing.Release(size) }
}

func (p *Policy) canonicalizes(t contentType, b *body) bool {
	isForm := t.media == "application/x-www-form-urlencoded" && b.size <= maxFormBytes
	return p.Compare == ByMeaning && b.size > 0 && (isForm || t.isJSON())
}

// canonicalBody returns b as it is if p compares by bytes, or if b does not parse.
func (p *Policy) canonicalBody(t contentType, b *body) (kind string, content body, err error) {
	if !p.canonicalizes(t, b) {
		return "bytes", *b, nil
	}
	text, err := b.clone()
	if err != nil {
		return "", body{}, err
	}
	if !t.isJSON() {
		if sorted, ok := p.sortFields(string(text)); ok {
			return "fields", body{bytes: []byte(sorted), size: int64(len(sorted))}, nil
		}
	} else if v := jsontext.Value(text); !nestedPast(maxJSONDepth, v) && v.Canonicalize(numbersAsWritten...) == nil {
		return "json", body{bytes: v, size: int64(len(v))}, nil
	}
	return "bytes", *b, nil
}

// RFC 8785 would round numbers to float64, and so merge distinct 64-bit ids.
var numbersAsWritten = []jsontext.Options{jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)}

// sortFields orders URL-encoded fields by name. Repeated values keep their order.
func (p *Policy) sortFields(encoded string) (string, bool) {
	if p.Compare == ByBytes || encoded == "" || strings.Count(encoded, "&") >= maxFields {
		return "", false
	}
	fields, err := url.ParseQuery(encoded)
	return fields.Encode(), err == nil
}

func nestedPast(limit int, text []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > limit
}

// Package httpmsg reads what identifies a request: its key, its body and its
// fingerprint. It knows nothing of stores or of the state machine.
//
// A fingerprint decides which stored records match, so the way it is computed is
// part of the format; see docs/reference/format.md.
package httpmsg

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"mime"
	"net/url"
	"strings"
	"sync"
)

const (
	// maxFormBytes is the largest URL-encoded body that net/http will parse.
	maxFormBytes = 10 << 20
	// maxFields is net/url's own limit, fixed here because GODEBUG can lift that.
	maxFields = 10_000
)

// Request is what a fingerprint is taken of.
type Request struct {
	Method, Target, ContentType string
	Body                        *Body
	// Header returns a request header. Only [Comparison.Normalize] needs it.
	Header func(name string) string
}

// Comparison says which requests are the same.
type Comparison struct {
	// ByBytes takes the query, the body and a multipart boundary as sent.
	ByBytes bool
	// Normalize, if set, edits a copy of each request before it is compared.
	Normalize func(*Compared)
}

// Compared has the fields of core.Compared, which describes them.
type Compared struct {
	Method, Path, Query string
	MediaType           string
	Body                []byte
	Header              func(name string) string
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

// Fingerprint returns a hash that is equal for requests that c takes to be the same.
// A large body may have to wait for memory, until ctx ends.
func (c Comparison) Fingerprint(ctx context.Context, r Request) ([32]byte, error) {
	method, bodyType, body := r.Method, parseContentType(r.ContentType), r.Body
	path, query := SplitTarget(r.Target)
	form, isForm, err := hashMultipart(ctx, body, bodyType.boundary)
	if err != nil {
		return [32]byte{}, err
	}
	if !isForm && body.form != nil {
		return [32]byte{}, errors.New("a file of the parsed form cannot be read")
	}
	if !isForm && (c.Normalize != nil || c.canonicalizes(bodyType, body)) {
		done, err := admitToCompare(ctx, body.size)
		if err != nil {
			return [32]byte{}, err
		}
		defer done()
	}
	if c.Normalize != nil {
		// The strings are copied because the app may keep them, and a router may reuse them.
		edited := Compared{
			Method: strings.Clone(method), Path: strings.Clone(path), Query: strings.Clone(query), MediaType: strings.Clone(bodyType.media),
			Header: r.Header,
		}
		if !isForm {
			if edited.Body, err = body.clone(); err != nil {
				return [32]byte{}, err
			}
		}
		c.Normalize(&edited)
		method, path, query, bodyType.media = edited.Method, edited.Path, edited.Query, edited.MediaType
		body, isForm = &Body{bytes: edited.Body, size: int64(len(edited.Body))}, isForm && edited.Body == nil
	}

	h := hashers.Get().(*hasher)
	if body.size <= smallBody {
		defer hashers.Put(h)
	}
	head := parts(make([]byte, 0, 256)).add(method).add(path)
	if sorted, ok := c.sortFields(query); ok {
		head = head.add("fields").add(sorted)
	} else {
		head = head.add("bytes").add(query)
	}
	if isForm {
		if !c.ByBytes {
			bodyType.boundary = ""
		}
		return sha256.Sum256(head.add("multipart").add(bodyType.boundary).add(string(form[:]))), nil
	}
	kind, content, err := h.canonicalBody(c, bodyType, body)
	if err != nil {
		return [32]byte{}, err
	}
	return h.sum(binary.AppendUvarint(head.add(kind), uint64(content.size)), content)
}

// smallBody is the size up to which a body's buffers are pooled, and it never waits for memory.
const smallBody = 64 << 10

// hasher is the memory that one fingerprint needs.
type hasher struct {
	hash       hash.Hash
	json       canonicalJSON
	head, text []byte
}

var hashers = sync.Pool{New: func() any { return &hasher{hash: sha256.New()} }}

func (h *hasher) sum(head []byte, content Body) ([32]byte, error) {
	h.head = append(h.head[:0], head...)
	h.hash.Reset()
	h.hash.Write(h.head)
	if content.file == nil {
		h.hash.Write(content.bytes)
	} else if _, err := io.Copy(h.hash, content.reader()); err != nil {
		return [32]byte{}, err
	}
	h.head = h.hash.Sum(h.head[:0])
	return [32]byte(h.head), nil
}

// parts are length-prefixed, so that no two lists have the same bytes.
type parts []byte

func (p parts) add(s string) parts {
	return append(binary.AppendUvarint(p, uint64(len(s))), s...)
}

// SplitTarget returns the path and query as sent. It drops the scheme and host of a target in absolute form.
func SplitTarget(target string) (path, query string) {
	path, query, _ = strings.Cut(target, "?")
	if _, rest, absolute := strings.Cut(path, "://"); absolute && !strings.HasPrefix(path, "/") {
		_, rest, _ = strings.Cut(rest, "/")
		path = "/" + rest
	}
	return path, query
}

func (c Comparison) canonicalizes(t contentType, b *Body) bool {
	isForm := t.media == "application/x-www-form-urlencoded" && b.size <= maxFormBytes
	return !c.ByBytes && b.size > 0 && (isForm || t.isJSON())
}

// canonicalBody returns b as it is if c compares by bytes, or if b does not parse.
func (h *hasher) canonicalBody(c Comparison, t contentType, b *Body) (kind string, content Body, err error) {
	if !c.canonicalizes(t, b) {
		return "bytes", *b, nil
	}
	text := b.bytes
	if b.file != nil {
		if text, err = b.clone(); err != nil {
			return "", Body{}, err
		}
		h.text = text // The canonical form can take its place.
	}
	var ok bool
	if !t.isJSON() {
		if sorted, ok := c.sortFields(string(text)); ok {
			return "fields", Body{bytes: []byte(sorted), size: int64(len(sorted))}, nil
		}
	} else if h.text, ok = h.json.Append(h.text[:0], text); ok {
		return "json", Body{bytes: h.text, size: int64(len(h.text))}, nil
	}
	return "bytes", *b, nil
}

// sortFields orders URL-encoded fields by name. Repeated values keep their order.
func (c Comparison) sortFields(encoded string) (string, bool) {
	if c.ByBytes || encoded == "" || strings.Count(encoded, "&") >= maxFields {
		return "", false
	}
	fields, err := url.ParseQuery(encoded)
	return fields.Encode(), err == nil
}

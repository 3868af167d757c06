package core

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"mime"
	"net/url"
	"strings"
	"sync"

	"github.com/idemkit/idemkit/internal/canonical"
	"github.com/idemkit/idemkit/internal/wire"
)

// Everything here decides which stored records match, so it is part of the
// format; see docs/reference/format.md.

const (
	// maxFormBytes is the largest URL-encoded body that net/http will parse.
	maxFormBytes = 10 << 20
	// maxFields is net/url's own limit, fixed here because GODEBUG can lift that.
	maxFields = 10_000
)

// subject is a request as it is compared.
type subject struct {
	method, target string
	contentType    contentType
	body           *body
	from           wire.Exchange // for its context, and the headers that Policy.Normalize asks for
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
		done, err := admitToCompare(s.from, s.body.size)
		if err != nil {
			return [32]byte{}, err
		}
		defer done()
	}
	if p.Normalize != nil {
		// The strings are copied because the app may keep them, and a router may reuse them.
		c := Compared{
			Method: strings.Clone(s.method), Path: strings.Clone(path), Query: strings.Clone(query), MediaType: strings.Clone(s.contentType.media),
			Header: headersOf(s.from),
		}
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

	h := hashers.Get().(*hasher)
	if s.body.size <= smallBody {
		defer hashers.Put(h)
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
	kind, content, err := h.canonicalBody(p, s.contentType, s.body)
	if err != nil {
		return [32]byte{}, err
	}
	return h.sum(binary.AppendUvarint(head.add(kind), uint64(content.size)), content)
}

// smallBody is the size up to which a body's buffers are pooled, and not counted.
const smallBody = 64 << 10

// hasher is the memory that one fingerprint needs.
type hasher struct {
	hash       hash.Hash
	json       canonical.JSON
	head, text []byte
}

var hashers = sync.Pool{New: func() any { return &hasher{hash: sha256.New()} }}

func (h *hasher) sum(head []byte, content body) ([32]byte, error) {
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

// splitTarget drops the scheme and host of a target in absolute form.
func splitTarget(target string) (path, query string) {
	path, query, _ = strings.Cut(target, "?")
	if _, rest, absolute := strings.Cut(path, "://"); absolute && !strings.HasPrefix(path, "/") {
		_, rest, _ = strings.Cut(rest, "/")
		path = "/" + rest
	}
	return path, query
}

func (p *Policy) canonicalizes(t contentType, b *body) bool {
	isForm := t.media == "application/x-www-form-urlencoded" && b.size <= maxFormBytes
	return p.Compare == ByMeaning && b.size > 0 && (isForm || t.isJSON())
}

// canonicalBody returns b as it is if p compares by bytes, or if b does not parse.
func (h *hasher) canonicalBody(p *Policy, t contentType, b *body) (kind string, content body, err error) {
	if !p.canonicalizes(t, b) {
		return "bytes", *b, nil
	}
	text := b.bytes
	if b.file != nil {
		if text, err = b.clone(); err != nil {
			return "", body{}, err
		}
		h.text = text // The canonical form can take its place.
	}
	var ok bool
	if !t.isJSON() {
		if sorted, ok := p.sortFields(string(text)); ok {
			return "fields", body{bytes: []byte(sorted), size: int64(len(sorted))}, nil
		}
	} else if h.text, ok = h.json.Append(h.text[:0], text); ok {
		return "json", body{bytes: h.text, size: int64(len(h.text))}, nil
	}
	return "bytes", *b, nil
}

// sortFields orders URL-encoded fields by name. Repeated values keep their order.
func (p *Policy) sortFields(encoded string) (string, bool) {
	if p.Compare == ByBytes || encoded == "" || strings.Count(encoded, "&") >= maxFields {
		return "", false
	}
	fields, err := url.ParseQuery(encoded)
	return fields.Encode(), err == nil
}

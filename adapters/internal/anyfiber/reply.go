package anyfiber

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/internal/wire"
)

// reply is the writing half of an exchange. Fiber buffers a response by itself,
// so it is enough to read it back, and to remember the headers on entry.
type reply struct {
	response *fasthttp.Response
	entry    fasthttp.ResponseHeader
	marked   bool

	before, after http.Header // kept between requests for their memory
}

func (r *reply) reset() {
	r.response, r.marked = nil, false
	clear(r.before)
	clear(r.after)
}

func (r *reply) mark() {
	r.response.Header.CopyTo(&r.entry)
	r.marked = true
}

// discard undoes what the handler wrote.
func (r *reply) discard() {
	r.entry.CopyTo(&r.response.Header)
	r.response.ResetBody()
}

// silent reports whether the handler set no status and wrote nothing. fasthttp
// cannot tell a 200 that was set from its default.
func (r *reply) silent() bool {
	return r.response.StatusCode() == http.StatusOK && !r.response.IsBodyStream() && len(r.response.Body()) == 0
}

func (r *reply) send(response wire.Response) {
	if r.setHead(response) { // fasthttp sends trailers only after a chunked body.
		r.response.SetBodyStream(bytes.NewReader(bytes.Clone(response.Body)), -1)
	} else if !r.holds(response.Body) {
		r.response.SetBody(response.Body)
	}
}

// holds reports whether body is the very one that the handler left in the response.
func (r *reply) holds(body []byte) bool {
	if len(body) == 0 || r.response.IsBodyStream() {
		return false
	}
	held := r.response.Body()
	return len(held) == len(body) && &held[0] == &body[0]
}

func (r *reply) setHead(response wire.Response) (hasTrailers bool) {
	h := &r.response.Header
	if r.marked {
		r.entry.CopyTo(h)
	}
	h.SetStatusCode(response.Status)
	for _, f := range response.Header {
		if name, ok := strings.CutPrefix(f.Name, http.TrailerPrefix); ok {
			if h.AddTrailer(name) != nil {
				continue // fasthttp forbids more names than net/http
			}
			f.Name, hasTrailers = name, true
		}
		var outer []string
		if f.Append {
			for k, v := range h.All() {
				if isName(k, f.Name) {
					outer = append(outer, string(v))
				}
			}
		} else {
			h.Del(f.Name)
		}
		for _, v := range f.Values {
			if !slices.Contains(outer, v) {
				h.Add(f.Name, v)
			}
		}
		if f.Name == "Content-Type" && len(f.Values) == 0 {
			h.SetNoDefaultContentType(true)
		}
	}
	return hasTrailers
}

// collect returns the handler's response, or sends it on if it cannot be kept.
func (r *reply) collect(miss bool, capture wire.Capture) wire.Output {
	out := wire.Output{Status: r.response.StatusCode(), Before: r.before, After: r.after, Miss: miss}
	var rest *remainder
	switch {
	case out.Status == http.StatusNoContent || out.Status == http.StatusNotModified: // never sent
	case r.response.IsBodyStream() && r.response.Header.ContentLength() < 0 && capture.MayFlow(out.Status, string(r.response.Header.ContentType())):
		r.readHeaders(false)
		out.Ending, out.Trailer, out.Source = wire.Flowed, r.readTrailers(), &source{Reader: r.response.BodyStream()}
		r.forgetStream()
		return out
	case r.response.IsBodyStream():
		out.Body, rest = readStream(r.response, capture.Limit())
	default:
		out.Body = r.response.Body()
	}
	r.readHeaders(len(out.Body) == 0)
	out.Trailer = r.readTrailers()
	if rest == nil && int64(len(out.Body)) <= capture.Limit() {
		return out
	}

	out.Ending = wire.Overflowed
	if head, ok := capture.Overflow(out); ok && rest != nil {
		r.forgetStream()
		r.setHead(head)
		r.response.SetBodyStream(rest, rest.size)
	} else if ok {
		r.setHead(head)
	}
	return out
}

// forgetStream empties the response and leaves its stream open, which no setter does.
func (r *reply) forgetStream() {
	*r.response = fasthttp.Response{SkipBody: r.response.SkipBody, ImmediateHeaderFlush: r.response.ImmediateHeaderFlush}
}

func (r *reply) readTrailers() (trailers http.Header) {
	for name := range r.response.Header.Trailers() {
		if trailers == nil {
			trailers = http.Header{}
		}
		for _, v := range r.response.Header.PeekAll(string(name)) {
			addLine(trailers, name, v)
		}
	}
	return trailers
}

func (r *reply) readHeaders(bodiless bool) {
	if bodiless { // fasthttp reports its default type even when it would not send it
		r.response.Header.SetNoDefaultContentType(true)
	}
	for k, v := range r.entry.All() {
		if !isName(k, "Content-Type") { // core takes that from After alone
			addLine(r.before, k, v)
		}
	}
	for k, v := range r.response.Header.All() {
		addLine(r.after, k, v)
	}
}

func addLine(h http.Header, k, v []byte) {
	name := http.CanonicalHeaderKey(string(k))
	h[name] = append(h[name], string(v))
}

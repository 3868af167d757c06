package anyfiber

import (
	"net/http"
	"slices"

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

func (r *reply) send(response wire.Response) {
	r.setHead(response)
	r.response.SetBody(response.Body)
}

func (r *reply) setHead(response wire.Response) {
	h := &r.response.Header
	if r.marked {
		r.entry.CopyTo(h)
	}
	h.SetStatusCode(response.Status)
	for _, f := range response.Header {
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
}

// collect returns the handler's response, or sends it on if it cannot be kept.
func (r *reply) collect(miss bool, capture wire.Capture) wire.Output {
	out := wire.Output{Status: r.response.StatusCode(), Before: r.before, After: r.after, Miss: miss}
	var rest *remainder
	switch {
	case out.Status == http.StatusNoContent || out.Status == http.StatusNotModified: // never sent
	case r.response.IsBodyStream():
		out.Body, rest = readStream(r.response, capture.Limit())
	default:
		out.Body = r.response.Body()
	}
	r.readHeaders(len(out.Body) == 0)
	if rest == nil && int64(len(out.Body)) <= capture.Limit() {
		return out
	}

	out.Ending = wire.Overflowed
	if head, ok := capture.Overflow(out); ok && rest != nil {
		// Every setter closes the old stream, so the response has to forget it first.
		*r.response = fasthttp.Response{SkipBody: r.response.SkipBody, ImmediateHeaderFlush: r.response.ImmediateHeaderFlush}
		r.setHead(head)
		r.response.SetBodyStream(rest, rest.size)
	} else if ok {
		r.setHead(head)
	}
	return out
}

func (r *reply) readHeaders(bodiless bool) {
	if bodiless { // fasthttp reports its default type even when it would not send it
		r.response.Header.SetNoDefaultContentType(true)
	}
	for k, v := range r.entry.All() {
		if !isName(k, "Content-Type") { // core takes that from After alone
			r.before.Add(string(k), string(v))
		}
	}
	for k, v := range r.response.Header.All() {
		r.after.Add(string(k), string(v))
	}
}

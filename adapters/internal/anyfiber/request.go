package anyfiber

import (
	"io"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/internal/wire"
)

// Authorization returns a copy of that header. It scans, because Peek misses a
// name in another case under DisableHeaderNormalizing.
func Authorization(fast *fasthttp.RequestCtx) string {
	for k, v := range fast.Request.Header.All() {
		if isName(k, "Authorization") {
			return string(v)
		}
	}
	return ""
}

func isName(k []byte, name string) bool {
	return len(k) == len(name) && strings.EqualFold(string(k), name)
}

// request is the reading half of [wire.Exchange].
type request struct{ fast *fasthttp.RequestCtx }

func (r request) Target() string { return string(r.fast.Request.Header.RequestURI()) }

func (r request) Header(name string) (lines []string) {
	for k, v := range r.fast.Request.Header.All() {
		if isName(k, name) {
			lines = append(lines, string(v))
		}
	}
	return lines
}

func (r request) Body() wire.Body {
	req := &r.fast.Request
	body := wire.Body{Length: int64(req.Header.ContentLength())}
	isForm := len(req.Header.MultipartFormBoundary()) > 0
	if req.IsBodyStream() {
		// Nothing shows that a chunked form was parsed, but that it is now empty.
		body.Stream, body.Parsed = req.BodyStream(), isForm && body.Length < 0
		return body
	}
	// fasthttp parses a form on arrival, and Body would rebuild it in random order.
	if isForm && len(req.Header.ContentEncoding()) == 0 {
		if form, err := req.MultipartForm(); err == nil {
			body.Form = form
			return body
		}
	}
	body.Bytes = req.Body()
	return body
}

func (r request) Arriving() io.Reader {
	if length := r.fast.Request.Header.ContentLength(); length <= 0 && length != chunked {
		return nil
	}
	return r.fast.Request.BodyStream()
}

// chunked is fasthttp's length for a body that is sent in chunks.
const chunked = -1

// setBody gives the handler a body in place of the request's stream.
func (r request) setBody(body io.Reader) {
	req := &r.fast.Request
	if whole, ok := body.(*io.SectionReader); ok {
		req.SetBodyStream(whole, int(whole.Size()))
		return
	}
	// body still reads from the old stream, which SetBodyStream would recycle. So the
	// request has to forget that stream first, and a copy of a request has none.
	var kept fasthttp.Request
	req.CopyTo(&kept)
	*req = fasthttp.Request{}
	kept.CopyTo(req)
	req.SetBodyStream(body, req.Header.ContentLength())
}

func (r request) EndsContext() bool { return false }

package anyfiber

import (
	"bytes"
	"errors"
	"io"

	"github.com/valyala/fasthttp"
)

// remainder replays the part of a response stream that was read, then goes on
// with it. It is for a stream that is too long to keep, or broke off.
type remainder struct {
	prefix io.Reader
	stream io.Reader
	size   int   // as declared, or negative
	err    error // why it broke off
}

// readStream reads at most one byte past limit. Response.Body would read without
// a bound, and return the text of an error as the body.
func readStream(response *fasthttp.Response, limit int64) ([]byte, *remainder) {
	stream, size := response.BodyStream(), response.Header.ContentLength()
	most := limit + 1
	if size >= 0 {
		most = min(most, int64(size))
	}
	body, err := io.ReadAll(io.LimitReader(stream, most))
	if err == nil && size >= 0 && int64(len(body)) < most {
		err = io.ErrUnexpectedEOF
	}
	if err == nil && int64(len(body)) <= limit {
		return body, nil
	}
	return body, &remainder{prefix: bytes.NewReader(body), stream: stream, size: size, err: err}
}

func (r *remainder) Read(p []byte) (int, error) {
	if n, _ := r.prefix.Read(p); n > 0 {
		return n, nil
	}
	if r.err != nil {
		return 0, r.err
	}
	return r.stream.Read(p)
}

// CloseWithError closes the stream in both of the ways that fasthttp would.
func (r *remainder) CloseWithError(cause error) (err error) {
	if c, ok := r.stream.(io.Closer); ok {
		err = c.Close()
	}
	if c, ok := r.stream.(fasthttp.ReadCloserWithError); ok {
		err = errors.Join(err, c.CloseWithError(cause))
	}
	return err
}

package core

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/idemkit/idemkit/core/internal/httpmsg"
)

// upload is the body of an atomic request with no key. Unlike a keyed request's, it
// has not been read when the handler starts, and a transaction that began then would
// hold up every other write until the client had sent it all.
type upload struct {
	body *httpmsg.Upload // nil if nothing more can arrive
	// duplex says that the response has begun, so the client may wait for more of
	// it before it sends the rest.
	duplex  atomic.Bool
	tooLong atomic.Bool
}

// bodyForHandler returns nil if the handler is to read the router's own body.
func (r *request) bodyForHandler() io.Reader {
	if !r.keyed && r.isAtomic() {
		if stream := r.x.Arriving(); stream != nil {
			r.upload.body = httpmsg.NewUpload(stream)
			return r.upload.body
		}
	}
	return r.body.ForHandler()
}

// readBodyAhead waits for the rest of the upload. It comes before a transaction
// begins, on any goroutine. The handler still reads the whole body afterwards.
func (r *request) readBodyAhead(ctx context.Context) error {
	if r.upload.body == nil || r.upload.duplex.Load() {
		return nil
	}
	if r.upload.tooLong.Load() {
		return errUploadTooLong
	}
	err := r.upload.body.ReadAhead(ctx, r.engine.config.MaxRequestBytes)
	if errors.Is(err, httpmsg.ErrBodyTooLarge) {
		r.upload.tooLong.Store(true)
		return errUploadTooLong
	} else if err != nil {
		return fmt.Errorf("read the request's body: %w", err)
	}
	return nil
}

var errUploadTooLong = errors.New("more than Config.MaxRequestBytes of the request's body is unread, and a transaction never waits for a client: " +
	"read the body before the first write, raise that limit, or exclude the route with Options.Skip")

// uploadProblem returns the answer for a request whose upload kept its transaction from beginning, or nil.
func (r *request) uploadProblem() *Problem {
	if r.upload.tooLong.Load() {
		return requestTooLarge
	}
	return nil
}

func (u *upload) close() {
	if u.body != nil {
		u.body.Close()
	}
}

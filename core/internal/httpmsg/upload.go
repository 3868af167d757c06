package httpmsg

import (
	"context"
	"errors"
	"io"
	"sync"
)

// Upload is a request body that the handler reads as it arrives, unless
// [Upload.ReadAhead] gets there first. Either way the handler reads the same bytes,
// and then the same error. It is safe for concurrent use.
type Upload struct {
	mu    sync.Mutex // held during each read
	rest  io.Reader  // what the handler has yet to read
	ahead []*Body    // what ReadAhead has taken in, which rest starts with
	// arrived says that rest no longer waits for the client.
	arrived bool
	// reading has the goroutines of ReadAhead, which must not outlive the router's stream.
	reading sync.WaitGroup
}

// NewUpload returns an upload that reads from the client's stream.
func NewUpload(stream io.Reader) *Upload { return &Upload{rest: stream} }

// Read implements [io.Reader].
func (u *Upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	n, err := u.rest.Read(p)
	u.arrived = u.arrived || err == io.EOF
	return n, err
}

// ReadAhead returns once the client has nothing more to send. It returns
// [ErrBodyTooLarge] if more than limit bytes are unread, and a [*os.PathError] if the
// temporary file fails. It returns at ctx's deadline, though a read may then still be waiting.
func (u *Upload) ReadAhead(ctx context.Context, limit int64) error {
	if _, timed := ctx.Deadline(); !timed {
		return u.readAhead(ctx, limit)
	}
	done := make(chan error, 1)
	u.reading.Go(func() { done <- u.readAhead(ctx, limit) })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (u *Upload) readAhead(ctx context.Context, limit int64) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.arrived {
		return nil
	}
	body, from := new(Body), &source{ctx: ctx, stream: u.rest}
	u.ahead = append(u.ahead, body)
	if err := body.drain(onePast(from, limit), -1); err != nil {
		u.rest = failing{err} // Some bytes are lost, so the handler must not take the rest for the body.
		return err
	}
	if u.arrived = from.ended != nil; u.arrived {
		u.rest = failing{from.ended}
	}
	u.rest = io.MultiReader(body.reader(), u.rest)
	switch {
	case body.size > limit:
		return ErrBodyTooLarge
	case !u.arrived:
		return ctx.Err()
	}
	return nil
}

// Close frees what was read ahead. If a goroutine that the handler left behind is
// still reading, Close does not wait for it, and leaves that to the garbage collector.
func (u *Upload) Close() {
	u.reading.Wait()
	if !u.mu.TryLock() {
		return
	}
	defer u.mu.Unlock()
	for _, body := range u.ahead {
		body.Close()
		u.rest = failing{errUploadClosed}
	}
	u.arrived = true
}

var errUploadClosed = errors.New("idemkit: the request body was read after its handler had returned")

// source is a stream that ends when ctx does, and keeps its own error for later.
type source struct {
	ctx    context.Context
	stream io.Reader
	ended  error
}

func (s *source) Read(p []byte) (n int, err error) {
	if s.ctx.Err() != nil {
		return 0, io.EOF
	}
	if n, s.ended = s.stream.Read(p); s.ended != nil {
		return n, io.EOF
	}
	return n, nil
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

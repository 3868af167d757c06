// Package broadcast holds one copy of a stream, which any number of readers follow
// from its start, each at its own pace.
package broadcast

import (
	"io"
	"slices"
	"sync"

	"github.com/idemkit/idemkit/internal/wire"
)

// Buffer has one writer, which never waits for a reader until [Buffer.StopKeeping].
type Buffer struct {
	mu      sync.Mutex
	changed sync.Cond
	data    []byte
	flushed int // how much of data may be read
	// only is the one reader that is left after StopKeeping.
	only    *Reader
	ended   error // io.EOF or wire.ErrBrokenOff, after End
	trailer []wire.Field
}

// New returns a buffer that takes over start, and has not flushed it.
func New(start []byte) *Buffer {
	b := &Buffer{data: start}
	b.changed.L = &b.mu
	return b
}

// Bytes returns all that has been written, unless StopKeeping has been called.
func (b *Buffer) Bytes() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data
}

// Write implements [io.Writer].
func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ended != nil:
		return 0, io.ErrClosedPipe
	case b.only != nil:
		b.data = p
		if b.handOver(); b.only.closed {
			return 0, io.ErrClosedPipe
		}
		return len(p), nil
	case cap(b.data)-len(b.data) < len(p):
		b.data = slices.Grow(b.data, max(len(p), len(b.data))) // append would copy a long stream five times over
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// Flush lets the readers have what has been written.
func (b *Buffer) Flush() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushed = len(b.data)
	b.changed.Broadcast()
}

// StopKeeping turns the buffer into a pipe to one reader, and breaks the others off.
// From here on the writer waits for that reader, and fails once it is closed.
func (b *Buffer) StopKeeping(only *Reader) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.only = only
	b.handOver()
}

// handOver is called with mu held. It waits until the only reader has all of data, and then drops that.
func (b *Buffer) handOver() {
	b.flushed = len(b.data)
	b.changed.Broadcast()
	for b.only.offset < b.flushed && !b.only.closed {
		b.changed.Wait()
	}
	b.data, b.flushed, b.only.offset = nil, 0, 0
}

// End gives the readers the rest of the stream, and then [io.EOF] and the trailer.
func (b *Buffer) End(trailer []wire.Field) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.flushed, b.ended, b.trailer = len(b.data), io.EOF, trailer
	b.changed.Broadcast()
}

// BreakOff gives the readers what has been flushed, and then [wire.ErrBrokenOff].
// It does nothing after End.
func (b *Buffer) BreakOff() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended == nil {
		b.ended = wire.ErrBrokenOff
		b.changed.Broadcast()
	}
}

// Reader is one client's place in a buffer: a [wire.Stream].
type Reader struct {
	buffer *Buffer
	// The buffer's mu guards these.
	offset int
	closed bool
}

// NewReader returns a reader at the start of the stream.
func (b *Buffer) NewReader() *Reader { return &Reader{buffer: b} }

// Read waits until there is more to read, or the stream has ended.
func (r *Reader) Read(p []byte) (int, error) {
	b := r.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		switch {
		case r.closed:
			return 0, io.ErrClosedPipe
		case b.only != nil && b.only != r:
			return 0, wire.ErrBrokenOff
		case r.offset < b.flushed:
			n := copy(p, b.data[r.offset:b.flushed])
			if r.offset += n; b.only != nil {
				b.changed.Broadcast()
			}
			return n, nil
		case b.ended != nil:
			return 0, b.ended
		}
		b.changed.Wait()
	}
}

// Trailer implements [wire.Stream].
func (r *Reader) Trailer() []wire.Field { return r.buffer.trailer }

// Close ends any Read, on any goroutine.
func (r *Reader) Close() error {
	r.buffer.mu.Lock()
	defer r.buffer.mu.Unlock()
	r.closed = true
	r.buffer.changed.Broadcast()
	return nil
}

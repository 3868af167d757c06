package httpmsg

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"mime/multipart"
	"net/http"

	"github.com/idemkit/idemkit/internal/wire"
)

// spoolAbove is the size past which a body waits in a file.
const spoolAbove = 1 << 20

// The errors of [Body.Read] that have an answer of their own.
var (
	ErrBodyTooLarge = errors.New("the body is past the limit")
	ErrBodyConsumed = errors.New("the body was read before this middleware")
)

// Body is a whole request body, which can be read any number of times. Only
// one of bytes, file and form holds it.
type Body struct {
	bytes []byte
	file  *spool
	form  *multipart.Form
	size  int64
	// drained says that the body came from a stream, which the handler needs back.
	drained bool
}

// Read takes in src. It returns a [*os.PathError] if the temporary file fails.
func (b *Body) Read(src wire.Body, limit int64) error {
	if max(src.Length, int64(len(src.Bytes))) > limit {
		return ErrBodyTooLarge
	}
	if src.Stream == nil {
		b.bytes, b.form, b.size = src.Bytes, src.Form, int64(len(src.Bytes))
		return nil
	}
	b.drained = true
	err := b.drain(onePast(src.Stream, limit), src.Length)
	_, pastMaxBytes := errors.AsType[*http.MaxBytesError](err)
	switch {
	case b.size > limit, pastMaxBytes, err != nil && src.TooLarge != nil && src.TooLarge(err):
		return ErrBodyTooLarge
	case err != nil:
		return err
	case b.size == 0 && src.Parsed, b.size < src.Length && (b.size == 0 || !src.Decoded):
		return ErrBodyConsumed
	}
	return nil
}

// onePast returns a reader that shows whether r is longer than limit.
func onePast(r io.Reader, limit int64) io.Reader {
	return io.LimitReader(r, min(limit, math.MaxInt64-1)+1)
}

// drain reads r to its end. length is what the client has declared, or negative.
func (b *Body) drain(r io.Reader, length int64) (err error) {
	b.bytes, err = readHead(r, length)
	if b.size = int64(len(b.bytes)); err != nil || b.size <= spoolAbove {
		return err
	}
	if b.file, err = newSpool(); err != nil {
		return fmt.Errorf("spool the body: %w", err)
	}
	head := b.bytes
	b.bytes = nil
	b.size, err = b.file.fill(head, r)
	return err
}

// readHead reads at most one byte past spoolAbove. Its buffer grows with what has
// arrived: a client can declare any length, and then send nothing.
func readHead(r io.Reader, length int64) ([]byte, error) {
	var head []byte
	for len(head) <= spoolAbove {
		if len(head) == cap(head) {
			room := min(max(2*int64(len(head)), 1024), spoolAbove)
			if int64(len(head)) <= length {
				room = min(room, length)
			}
			head = append(make([]byte, 0, room+1), head...) // The extra byte finds the end.
		}
		n, err := r.Read(head[len(head):cap(head)])
		if head = head[:len(head)+n]; err == io.EOF {
			break
		} else if err != nil {
			return head, err
		}
	}
	return head, nil
}

func (b *Body) reader() *io.SectionReader {
	if b.file != nil {
		return io.NewSectionReader(b.file, 0, b.size)
	}
	return io.NewSectionReader(bytes.NewReader(b.bytes), 0, b.size)
}

// ForHandler returns a new reader of the body, or nil if the router still has the body.
func (b *Body) ForHandler() io.Reader {
	if !b.drained {
		return nil
	}
	return b.reader()
}

// clone returns a copy that the caller may modify.
func (b *Body) clone() ([]byte, error) {
	if b.file == nil {
		return append([]byte{}, b.bytes...), nil
	}
	text := make([]byte, b.size)
	_, err := b.file.ReadAt(text, 0)
	return text, err
}

// Close frees the memory or the file.
func (b *Body) Close() {
	if b.file != nil {
		b.file.close()
	}
	*b = Body{}
}

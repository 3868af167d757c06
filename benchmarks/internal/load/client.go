package load

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
)

// Client sends one request at a time. An answer is valid until the next call.
type Client func(Request) (answer []byte, err error)

// first sends a new request, and checks that the answer is its own.
func (c Client) first(r Request) ([]byte, error) {
	answer, err := c(r)
	if err == nil && !r.answeredBy(answer) {
		return nil, fmt.Errorf("key %s got an answer that is not its own: %q", r.Key(), answer)
	}
	return answer, err
}

// retry sends r again, and checks that it gets its first answer.
func (c Client) retry(r Request, first []byte) error {
	answer, err := c(r)
	if err == nil && !bytes.Equal(answer, first) {
		return fmt.Errorf("the retry of key %s is no replay: it got %q after %q", r.Key(), answer, first)
	}
	return err
}

// connection is kept alive. It speaks just enough HTTP, and allocates nothing,
// because it shares the processors with the server that it measures.
type connection struct {
	conn   net.Conn
	buffer [4096]byte
}

func (c *connection) exchange(r Request) (body []byte, err error) {
	if _, err := c.conn.Write(r); err != nil {
		return nil, err
	}
	for read := 0; read < len(c.buffer); {
		n, err := c.conn.Read(c.buffer[read:])
		if err != nil {
			return nil, fmt.Errorf("key %s got no whole answer: %w", r.Key(), err)
		}
		read += n
		head, body, complete := bytes.Cut(c.buffer[:read], []byte("\r\n\r\n"))
		length := contentLength(head)
		if !complete || len(body) < length {
			continue
		}
		if len(body) != length || !bytes.HasPrefix(head, []byte("HTTP/1.1 201 ")) ||
			!bytes.Contains(head, []byte("\r\nContent-Type: application/json")) {
			return nil, fmt.Errorf("key %s got something other than a 201 with JSON: %q", r.Key(), c.buffer[:read])
		}
		return body, nil
	}
	return nil, fmt.Errorf("key %s got an answer that is too long: %q", r.Key(), c.buffer[:])
}

// contentLength returns -1 if head declares none.
func contentLength(head []byte) int {
	_, rest, _ := bytes.Cut(head, []byte("\r\nContent-Length: "))
	digits, _, _ := bytes.Cut(rest, []byte("\r"))
	length, err := strconv.Atoi(string(digits))
	if err != nil {
		return -1
	}
	return length
}

package load

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
)

// The work is a POST with a random UUID as its key and a small JSON body, and a
// 201 of 400 bytes. The answer repeats the key and numbers the handler's run, so
// it can be told from any other request's answer, and from a second run's.
const (
	// Path is where the work is posted.
	Path = "/contacts"
	// Authorization is the caller of every request.
	Authorization = "Bearer bench"
	// AnswerBytes is the size of every answer.
	AnswerBytes = 400

	noKey     = "00000000-0000-4000-8000-000000000000"
	keyOpens  = `{"ref":"`
	keyEnds   = len(keyOpens) + len(noKey)
	runOpens  = `","run":"`
	runStarts = keyEnds + len(runOpens)
	runEnds   = runStarts + 16

	requestBody = keyOpens + noKey + `","name":"Ana Souza","phone":"+15550100"}`
	requestHead = "POST " + Path + " HTTP/1.1\r\nHost: bench\r\nAuthorization: " + Authorization +
		"\r\nContent-Type: application/json\r\nIdempotency-Key: "
)

var (
	blankRequest = fmt.Appendf(nil, "%s%s\r\nContent-Length: %d\r\n\r\n%s", requestHead, noKey, len(requestBody), requestBody)
	blankAnswer  = []byte(keyOpens + noKey + runOpens + "0000000000000000" + `","note":"` +
		strings.Repeat("x", AnswerBytes-runEnds-len(`","note":""}`)) + `"}`)
)

// Answer returns the body that the handler's nth run owes to a request body.
func Answer(body []byte, n uint64) []byte {
	answer := bytes.Clone(blankAnswer)
	copy(answer[:keyEnds], body)
	var run [8]byte
	binary.BigEndian.PutUint64(run[:], n)
	hex.Encode(answer[runStarts:], run[:])
	return answer
}

// Request is the work as it goes over the wire.
type Request []byte

// NewRequest returns a request with a random key.
func NewRequest() Request {
	r := Request(bytes.Clone(blankRequest))
	r.Rekey()
	return r
}

// Key returns the key, in r's own memory.
func (r Request) Key() []byte { return r[len(requestHead):][:len(noKey)] }

// Body returns the body, in r's own memory.
func (r Request) Body() []byte { return r[len(r)-len(requestBody):] }

// Rekey makes r a new request, in place.
func (r Request) Rekey() {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], rand.Uint64()&^0xf000|0x4000)
	binary.BigEndian.PutUint64(id[8:], rand.Uint64()>>2|1<<63)
	key := r.Key()
	hex.Encode(key, id[:4])
	hex.Encode(key[9:], id[4:6])
	hex.Encode(key[14:], id[6:8])
	hex.Encode(key[19:], id[8:10])
	hex.Encode(key[24:], id[10:])
	copy(r.Body()[len(keyOpens):], key)
}

// answeredBy reports whether some run of the handler gives r this answer.
func (r Request) answeredBy(answer []byte) bool {
	return len(answer) == AnswerBytes && bytes.Equal(answer[:keyEnds], r.Body()[:keyEnds]) &&
		bytes.Equal(answer[keyEnds:runStarts], blankAnswer[keyEnds:runStarts]) &&
		bytes.Equal(answer[runEnds:], blankAnswer[runEnds:])
}

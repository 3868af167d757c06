package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// Burst is a number of requests that start together, each on its own connection.
type Burst struct {
	Requests int
	// Extra, from [OneString], [Members] or [Nested], makes each JSON body large. The
	// answer must then carry the [Checksum] of the body that the handler read.
	Extra []byte
	// Padding is the number of spaces that must follow each answer.
	Padding int
	// Keyless sends no Idempotency-Key.
	Keyless bool
	// Beside, if set, is the Extra of one more client, which sends request after
	// request until the burst is over. The result then has that client's timings.
	Beside []byte
}

// Checksum is the response header with the CRC-32 of a request's body, in decimal.
const Checksum = "Body-Checksum"

// SmallMember is the least size that [Members] takes.
const SmallMember = len(`,"00000000":""`)

// OneString returns a JSON member of about this size.
func OneString(size int) []byte {
	return fmt.Appendf(nil, `,"text":"%s"`, bytes.Repeat([]byte("x"), size))
}

// Members returns n JSON members of this size, whose names differ and are in no order.
func Members(n, size int) []byte {
	members, text := make([]byte, 0, n*size), bytes.Repeat([]byte("x"), size-SmallMember)
	for i := range uint32(n) {
		members = fmt.Appendf(members, `,"%08x":"%s"`, i*2654435761, text) // odd, so no name repeats
	}
	return members
}

// Nested returns one JSON member that holds members, so that they lie this many
// levels deep in the body.
func Nested(members []byte, depth int) []byte {
	return slices.Concat([]byte(","), bytes.Repeat([]byte(`"inner":{`), depth-1), members[1:], bytes.Repeat([]byte("}"), depth-1))
}

// Run sends the burst to the server at addr. It fails at the first wrong response.
func (b Burst) Run(ctx context.Context, addr string) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	sent, timings := make([]answered, b.Requests), make([]time.Duration, b.Requests)
	group, failed := errgroup.WithContext(ctx)
	var answers atomic.Int64
	start := time.Now()
	for i := range sent {
		group.Go(func() (err error) {
			defer answers.Add(1)
			sent[i].request = NewRequest()
			sent[i].answer, err = b.client(failed, addr, "").first(sent[i].request)
			timings[i] = time.Since(start)
			return err
		})
	}
	var besideTimings []time.Duration
	if b.Beside != nil {
		group.Go(func() (err error) {
			client := Burst{Extra: b.Beside, Padding: b.Padding, Keyless: b.Keyless}.client(failed, addr, "")
			besideTimings, err = client.timeUntil(func() bool { return answers.Load() == int64(b.Requests) })
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Result{}, err
	}
	if b.Beside != nil {
		timings = besideTimings
	}
	result := summarize(timings, time.Since(start), int64(b.Requests+len(besideTimings)))
	if b.Keyless {
		return result, nil
	}
	// With other spacing, only a server that compared the JSON by meaning replays.
	return result, b.client(ctx, addr, " ").retry(sent[0].request, sent[0].answer)
}

// timeUntil times new requests, at least one, with a short pause between them.
func (c Client) timeUntil(done func() bool) (timings []time.Duration, err error) {
	for {
		sent := time.Now()
		if _, err := c.first(NewRequest()); err != nil {
			return nil, err
		}
		timings = append(timings, time.Since(sent))
		if done() {
			return timings, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
}

var direct = &http.Transport{DisableKeepAlives: true}

// client streams both ways, so that the load holds no copy of a large body.
func (b Burst) client(ctx context.Context, addr, indent string) Client {
	return func(r Request) ([]byte, error) {
		opening := bytes.TrimSuffix(r.Body(), []byte("}"))
		body := io.MultiReader(bytes.NewReader(append([]byte(indent), opening...)), bytes.NewReader(b.Extra), bytes.NewReader([]byte("}")))
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+Path, body)
		if err != nil {
			return nil, err
		}
		request.ContentLength = int64(len(indent) + len(r.Body()) + len(b.Extra))
		request.Header.Set("Authorization", Authorization)
		request.Header.Set("Content-Type", "application/json")
		if !b.Keyless {
			request.Header.Set("Idempotency-Key", string(r.Key()))
		}
		response, err := direct.RoundTrip(request)
		if err != nil {
			return nil, fmt.Errorf("key %s got no answer: %w", r.Key(), err)
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(io.LimitReader(response.Body, AnswerBytes))
		if err != nil || response.StatusCode != http.StatusCreated {
			return nil, errors.Join(fmt.Errorf("key %s got something other than a whole 201: %s %q", r.Key(), response.Status, answer), err)
		}
		if n, err := io.Copy(spaces{}, response.Body); err != nil || n != int64(b.Padding) {
			return nil, errors.Join(fmt.Errorf("key %s got %d bytes of padding, not %d", r.Key(), n, b.Padding), err)
		}
		if b.Extra != nil && response.Header.Get(Checksum) != checksum(opening, b.Extra, []byte("}")) {
			return nil, fmt.Errorf("the handler of key %s read another body than was sent", r.Key())
		}
		return answer, nil
	}
}

func checksum(parts ...[]byte) string {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return strconv.FormatUint(uint64(sum), 10)
}

// spaces is a writer that takes nothing else.
type spaces struct{}

func (spaces) Write(p []byte) (int, error) {
	if bytes.Count(p, []byte(" ")) != len(p) {
		return 0, errors.New("the padding is not all spaces")
	}
	return len(p), nil
}

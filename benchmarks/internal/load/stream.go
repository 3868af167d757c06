package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// StreamPath answers a request with the events of [WriteStream].
	StreamPath = "/completions"
	// StreamType is the content type of that answer.
	StreamType = "text/event-stream"

	// streamPause stands for a model at work, between the two events.
	streamPause = 10 * time.Millisecond
	eventOpens  = "data: "
	afterAnswer = "\n\ndata: done\n\n"
)

// WriteStream sends answer as one event, and after a pause a last event.
func WriteStream(w io.Writer, flush func(), answer []byte) {
	fmt.Fprintf(w, "%s%s\n\n", eventOpens, answer)
	flush()
	time.Sleep(streamPause)
	fmt.Fprint(w, afterAnswer[2:])
}

// Streams asks the server at addr for one stream after another, on one connection, and
// checks each to its end. The result's latencies are the times to the first event.
func Streams(ctx context.Context, addr string, plan Plan) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, plan.Warmup+plan.Duration+patience)
	defer cancel()
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	var waited time.Duration
	client := Client(func(r Request) (answer []byte, err error) {
		answer, waited, err = readStream(ctx, transport, addr, r)
		return answer, err
	})
	var timings []time.Duration
	var keys int64
	last, from := answered{request: NewRequest()}, time.Now().Add(plan.Warmup)
	for len(timings) == 0 || time.Since(from) < plan.Duration {
		last.request.Rekey()
		var err error
		if last.answer, err = client.first(last.request); err != nil {
			return Result{}, err
		}
		if keys++; time.Now().After(from) {
			timings = append(timings, waited)
		}
	}
	result := summarize(timings, time.Since(from), keys)
	if plan.Idempotent {
		return result, client.retry(last.request, last.answer)
	}
	return result, nil
}

func readStream(ctx context.Context, transport *http.Transport, addr string, r Request) (answer []byte, waited time.Duration, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+StreamPath, bytes.NewReader(r.Body()))
	if err != nil {
		return nil, 0, err
	}
	request.Header.Set("Authorization", Authorization)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", string(r.Key()))
	sent := time.Now()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, 0, fmt.Errorf("key %s got no answer: %w", r.Key(), err)
	}
	defer response.Body.Close()
	events := bufio.NewReader(response.Body)
	_, _ = events.Peek(len(eventOpens) + AnswerBytes + 2) // ReadAll meets any error again.
	waited = time.Since(sent)
	all, err := io.ReadAll(events)
	if err != nil {
		return nil, 0, fmt.Errorf("the stream of key %s broke off: %w", r.Key(), err)
	}
	answer, opens := bytes.CutPrefix(all, []byte(eventOpens))
	answer, ends := bytes.CutSuffix(answer, []byte(afterAnswer))
	if !opens || !ends || response.Header.Get("Content-Type") != StreamType {
		return nil, 0, fmt.Errorf("key %s got something other than a whole stream: %s %q", r.Key(), response.Status, all)
	}
	return answer, waited, nil
}

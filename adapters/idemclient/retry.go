package idemclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// readAhead is how much of a response is read before the caller gets it.
const readAhead = 1 << 20

// call is one request's run of attempts. It is their transport too, which keeps
// retryablehttp from emptying a shared connection pool whenever it gives up.
type call struct {
	options *Options
	keyed   bool

	head    []byte // what was read ahead of the latest response
	backoff time.Duration
	wait    time.Duration // before the next attempt
}

// RoundTrip makes one attempt. A write's response that breaks off counts as a
// network error, since the caller could not retry it with the same key.
func (c *call) RoundTrip(request *http.Request) (*http.Response, error) {
	c.head = nil
	response, err := c.options.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Request = request
	judgedByCode := response.StatusCode == http.StatusConflict || response.StatusCode == http.StatusInternalServerError
	if response.Body == nil || !judgedByCode && (!c.keyed || mayStream(response)) {
		return response, nil
	}
	if c.head, err = io.ReadAll(io.LimitReader(response.Body, readAhead)); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(c.head), response.Body), response.Body}
	return response, nil
}

// mayStream reports whether the caller may want the body as it arrives.
func mayStream(response *http.Response) bool {
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	isJSON := media == "application/json" || strings.HasSuffix(media, "+json")
	return response.ContentLength <= 0 && !isJSON
}

// shouldRetry also chooses the wait, because one that is too long means no.
func (c *call) shouldRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	var asked time.Duration
	if err != nil {
		// It knows the errors that waiting cannot mend, such as a bad certificate.
		if retry, err := retryablehttp.DefaultRetryPolicy(ctx, nil, err); !retry {
			return false, err
		}
	} else if asked = retryAfter(response); !c.mayChange(response) || asked > max(time.Minute, c.options.MaxWait) {
		return false, nil
	}
	c.backoff = min(max(2*c.backoff, c.options.MinWait), c.options.MaxWait)
	c.wait = asked + c.backoff - rand.N(c.backoff/2+1)
	deadline, limited := ctx.Deadline()
	return !limited || c.wait < time.Until(deadline), nil
}

// mayChange reports whether a retry could get another answer.
func (c *call) mayChange(response *http.Response) bool {
	if response.StatusCode < 400 || response.Header.Get("Idempotent-Replayed") == "true" {
		return false
	}
	if advice := response.Header.Get("Stripe-Should-Retry"); advice == "true" || advice == "false" {
		return advice == "true"
	}
	switch response.StatusCode {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	case http.StatusConflict:
		// "Reused" and a handler's own conflict can have the status of "still running".
		code := errorCode(c.head)
		return code == "idempotency_key_in_use" || code == "idempotency_key_in_progress" ||
			code == "" && c.keyed && c.options.RetryPlainConflict
	case http.StatusInternalServerError:
		code := errorCode(c.head)
		return code != "idempotency_response_too_large" && code != "idempotency_misconfigured" && code != "idempotency_commit_rejected"
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
		return false
	default:
		return response.StatusCode >= 500
	}
}

// errorCode returns the code in problem details or in an error of Stripe's shape.
func errorCode(body []byte) string {
	var problem struct {
		Code  string
		Error struct{ Code string }
	}
	_ = json.Unmarshal(body, &problem) // any other body leaves the codes empty
	return cmp.Or(problem.Code, problem.Error.Code)
}

// retryAfter reads the header on any status; retryablehttp would not on a 409.
func retryAfter(response *http.Response) time.Duration {
	value := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

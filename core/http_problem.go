package core

import (
	"errors"
	"fmt"

	"github.com/idemkit/idemkit/core/internal/httpmsg"
	"github.com/idemkit/idemkit/internal/wire"
)

// Problem is one of our own answers, as [Policy.ErrorBody] receives it. Such an
// answer is never stored.
type Problem struct {
	Status int
	// Code is stable: a constant such as [CodeKeyReused], or the policy's own.
	Code string
	// Detail says, in English, what to do next. It never quotes the request.
	Detail string
	// AcceptLanguage is the request's Accept-Language header.
	AcceptLanguage string

	outcome Outcome
	retry   bool
}

func refused(status int, code, detail string) *Problem {
	return &Problem{Status: status, Code: code, Detail: detail, outcome: Refused}
}

var (
	scopeMissing = refused(400, CodeScopeMissing,
		"An idempotency key belongs to a caller, and this request names none. Send it with your credentials.")
	bodyUnreadable = refused(400, CodeBodyUnreadable,
		"The request body could not be read in full, so nothing was done. Send the request again with the same key.")
	requestTooLarge = refused(413, CodeRequestTooLarge,
		"The request body is too large, so nothing was done. Send a smaller one.")
	responseUnavailable = refused(410, CodeResponseUnavailable,
		"This request was carried out, but its response is not kept. Do not send it again; look up its result.")
	outcomeUnknown = refused(409, CodeOutcomeUnknown,
		"An earlier attempt with this key was interrupted and may have taken effect. Check its result before you use a new key.")
	nestedEngines = refused(500, CodeMisconfigured,
		"Two idempotency engines cover this route, so nothing was done. The server must exclude it from the outer one with Options.Skip.")
	storeUnavailable = &Problem{Status: 503, Code: CodeStoreUnavailable, outcome: Refused, retry: true,
		Detail: "The idempotency key could not be checked, so nothing was done. Retry with the same key."}
	commitFailed = &Problem{Status: 503, Code: CodeCommitFailed, outcome: SaveFailed, retry: true,
		Detail: "The request could not be confirmed as committed. Retry with the same key."}
	commitRejected = &Problem{Status: 500, Code: CodeCommitRejected, outcome: SaveFailed,
		Detail: "The database refused this request's writes, so they were rolled back. Check the request, or contact the API's operator."}
	responseTooLarge = &Problem{Status: 500, Code: CodeResponseTooLarge, outcome: SaveFailed,
		Detail: "The response could not be stored, so the request was rolled back. Ask for less, or contact the API's operator."}
)

// commitProblem is the answer for a commit that failed with err.
func commitProblem(err error) *Problem {
	if errors.Is(err, ErrCommitRejected) {
		return commitRejected
	}
	return commitFailed
}

func (p *Policy) keyMissing() *Problem {
	return refused(400, CodeKeyMissing,
		fmt.Sprintf("This request needs the %s header. Send a unique value, such as a UUID, and keep it for retries.", p.Header))
}

func (p *Policy) keyInvalid(why error) *Problem {
	return refused(400, CodeInvalidKey,
		fmt.Sprintf("The %s header %v. Send one key of 1 to %d characters, such as a UUID.", p.Header, why, p.MaxKeyLength))
}

func (p *Policy) reused() *Problem {
	return &Problem{Status: p.Reused.Status, Code: p.Reused.Code, outcome: Reused,
		Detail: "This idempotency key was used for a different request. Repeat that request exactly, or use a new key."}
}

func (p *Policy) inProgress() *Problem {
	return &Problem{Status: p.InProgress.Status, Code: p.InProgress.Code, outcome: StillRunning, retry: true,
		Detail: "A request with this idempotency key is still running. Wait, then retry with the same key."}
}

// answers returns every answer of ours under p, for the command that publishes them.
func (p *Policy) answers() (all []wire.Answer) {
	for _, problem := range []*Problem{
		p.keyInvalid(httpmsg.ErrKeyLong), p.keyMissing(), scopeMissing, bodyUnreadable, p.inProgress(), outcomeUnknown,
		responseUnavailable, requestTooLarge, p.reused(), nestedEngines, responseTooLarge, commitRejected,
		storeUnavailable, commitFailed,
	} {
		all = append(all, wire.Answer{Code: problem.Code, Detail: problem.Detail, Response: p.render(*problem)})
	}
	return all
}

// renderFor renders a problem for the client that sent x.
func (p *Policy) renderFor(x wire.Request, problem *Problem) wire.Response {
	own := *problem
	own.AcceptLanguage = headersOf(x)("Accept-Language")
	return p.render(own)
}

func (p *Policy) render(problem Problem) wire.Response {
	contentType, body := p.ErrorBody(problem)
	header := []wire.Field{set("Content-Type", contentType)}
	if problem.retry {
		header = append(header, set("Retry-After", "1"))
		if p.RetryHeader != "" {
			header = append(header, set(p.RetryHeader, "true"))
		}
	}
	return wire.Response{Status: problem.Status, Header: header, Body: body}
}

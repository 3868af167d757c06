package routers

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/idemkit/idemkit/core"
)

// model is the contract with no router, store or concurrency.
type model struct {
	policy  core.Policy
	records map[[2]string]record
	runs    int
}

// record is what is kept of a key.
type record struct {
	state   core.KeyState
	request string
	outcome outcome // of a retry, unless that runs
	steps   []string
	hasJob  bool
}

var gone = outcome{Status: 410, Ours: core.CodeResponseUnavailable}

func (m *model) idOf(s turn) [2]string {
	if !m.policy.OpaqueKeys {
		s.Key = strings.Trim(s.Key, `"`)
	}
	return [2]string{s.Caller, s.Key}
}

// plan keeps a turn within what the model knows. It reports false if the request is
// not to be sent: what a retry does to a job is for core's tests.
func (m *model) plan(s *turn) (send bool) {
	kept, known := m.records[m.idOf(*s)]
	keyed := s.Key != "" && slices.Contains(m.policy.Methods, s.Method)
	switch {
	case !keyed && s.Action == "ask", s.runsJob() && (!keyed || known):
		s.Action = "reply"
	case s.runsJob():
		s.Steps, s.Status = 0, 503
	case s.Action == "events": // It would break off.
		s.Discard = false
	}
	return !kept.hasJob
}

// ask is Status.
func (m *model) ask(s turn) outcome {
	switch {
	case s.Key == "" || len(s.Key) > 255:
		return outcome{Status: 400, Ours: core.CodeInvalidKey}
	case s.Caller == "":
		return outcome{Status: 400, Ours: core.CodeScopeMissing}
	}
	kept, known := m.records[m.idOf(s)]
	if !known && s.Ask == "DELETE" {
		kept = record{state: core.KeyCancelled, outcome: gone}
		m.records[m.idOf(s)] = kept
	} else if !known {
		kept.state = core.KeyUnknown
	}
	o := outcome{Status: 200, Body: fmt.Sprintf(`{"state":%q}`, kept.state)}
	if kept.outcome.Replayed {
		o.Body = fmt.Sprintf(`{"state":"done","status":%d}`, kept.outcome.Status)
	}
	if s.Ask == "DELETE" && kept.state != core.KeyCancelled {
		o.Status = 409
	}
	return o
}

func (m *model) serve(s turn) outcome {
	var kept record
	run := func() outcome {
		if s.Path == "/nowhere" {
			return outcome{Status: 404, Foreign: true}
		}
		m.runs++
		madeIn := m.runs
		if !slices.Contains(m.policy.Methods, s.Method) {
			madeIn = stepRefused
		}
		for len(kept.steps) < s.Steps {
			kept.steps = append(kept.steps, fmt.Sprint(madeIn))
		}
		o := s.outcome(m.runs)
		if !o.Foreign {
			o.Steps = strings.Join(kept.steps[:s.Steps], ",")
		}
		return o
	}
	switch {
	case s.Key == "" || !slices.Contains(m.policy.Methods, s.Method):
		return run()
	case len(s.Key) > 255:
		return outcome{Status: 400, Ours: "invalid_parameter"}
	case s.Caller == "":
		return outcome{Status: 400, Ours: "idempotency_scope_missing"}
	}
	if m.policy.Compare == core.ByMeaning && s.Body == 1 {
		s.Body = 0
	}
	id, request := m.idOf(s), s.Method+s.Path+strconv.Itoa(s.Body)
	kept, known := m.records[id]
	switch {
	case known && kept.request != request && kept.state != core.KeyCancelled:
		return outcome{Status: m.policy.Reused.Status, Ours: m.policy.Reused.Code}
	case kept.outcome != outcome{}:
		return kept.outcome
	}
	first := run()
	panicked, began := first.Foreign && first.Status == 500, len(kept.steps) > 0
	// Once a step has begun, a failure is stored only if it is a 4xx from an attempt that reached a step.
	hidesSteps := began && (first.Status >= 500 || first.Status >= 400 && s.Steps == 0)
	switch replay := first; {
	case s.runsJob() && !first.Foreign:
		m.records[id] = record{state: map[string]core.KeyState{"owe": core.KeyPending, "park": core.KeyParked}[s.Action], hasJob: true}
	case !first.Foreign && !s.Discard && first.Status != 307 && m.policy.ShouldStore(first.Status) && !hidesSteps:
		replay.Replayed, replay.Cookie = true, ""
		if len(first.Body) > responseCap {
			replay = gone
		}
		m.records[id] = record{state: core.KeyDone, request: request, outcome: replay}
	case began:
		m.records[id] = record{state: core.KeyInterrupted, request: request, steps: kept.steps}
	case panicked && m.policy.ShouldStore(500):
		m.records[id] = record{state: core.KeyParked, request: request, outcome: outcome{Status: 409, Ours: core.CodeOutcomeUnknown}}
	}
	return first
}

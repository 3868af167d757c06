package main

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
)

// record is a [core.Entry] as the command prints it.
type record struct {
	ScopeHash      string     `json:"scope_hash"`
	Key            string     `json:"key"`
	Do             bool       `json:"do"`
	State          core.State `json:"state"`
	Method         string     `json:"method,omitempty"`
	Path           string     `json:"path,omitempty"`
	FirstSeen      string     `json:"first_seen,omitempty"`
	Attempts       int        `json:"attempts,omitempty"`
	FinishedSteps  int        `json:"finished_steps"`
	LeaseEnds      string     `json:"lease_ends,omitempty"`
	Expires        string     `json:"expires"`
	Status         int        `json:"status,omitempty"`
	ResponseBytes  int        `json:"response_bytes"`
	Sealed         bool       `json:"sealed"`
	Damaged        bool       `json:"damaged"`
	Job            string     `json:"job,omitempty"`
	HalfDone       bool       `json:"half_done,omitempty"`
	Cancelled      bool       `json:"cancelled,omitempty"`
	Parked         bool       `json:"parked,omitempty"`
	OutcomeUnknown bool       `json:"outcome_unknown,omitempty"`
	stop
}

// stop is why a key or a job is parked, and the step at which it stopped.
type stop struct {
	Reason       string `json:"reason,omitempty"`
	ReasonSealed bool   `json:"reason_sealed,omitempty"`
	CutShort     *step  `json:"cut_short,omitempty"`
}

func describeStop(reason string, sealed bool, unfinished core.StepEntry, running bool) stop {
	s := stop{Reason: reason, ReasonSealed: sealed}
	if unfinished.Name != "" && !running {
		s.CutShort = new(describeStep(unfinished))
	}
	return s
}

func (s stop) printWhy(w io.Writer) {
	if s.ReasonSealed {
		fmt.Fprintln(w, "reason\tsealed")
	} else if s.Reason != "" {
		fmt.Fprintf(w, "reason\t%s\n", oneLine.Replace(s.Reason))
	}
	if c := s.CutShort; c != nil {
		fmt.Fprintf(w, "cut short\t%s, began %s, downstream key %s\n", cell(c.Name), cmp.Or(c.Began, absent), cmp.Or(c.Key, absent))
	}
}

// oneLine keeps a text from passing for other lines or cells.
var oneLine = strings.NewReplacer("\n", `\n`, "\t", `\t`, "\v", `\v`, "\f", `\f`)

func describe(e core.Entry) record {
	r := record{
		ScopeHash: hex.EncodeToString(e.ID.Scope[:]), State: e.State,
		FirstSeen: timestamp(e.FirstSeen), Attempts: e.Attempts, FinishedSteps: e.Steps,
		LeaseEnds: timestamp(e.LeaseEnds), Expires: timestamp(e.Expires),
		Status: e.Status, ResponseBytes: e.ResponseBytes, Sealed: e.Sealed, Damaged: e.Damaged,
		Job: e.ID.Job(), HalfDone: e.HalfDone, Cancelled: e.Cancelled, Parked: e.Parked, OutcomeUnknown: e.OutcomeUnknown,
		stop: describeStop(e.Reason, e.ReasonSealed, e.CutShort, e.State == core.Running),
	}
	r.Key, r.Do = e.ID.CallKey()
	r.Method, r.Path, _ = strings.Cut(e.Route, " ")
	return r
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// absent fills a cell that has no value.
const absent = "-"

// state is more exact than State, whose values in JSON are the store's own.
func (r record) state() string {
	switch {
	case r.Parked:
		return "parked"
	case r.OutcomeUnknown:
		return "outcome_unknown"
	}
	return string(r.State)
}

func (r record) request() string {
	switch {
	case r.Job != "":
		return "job " + cell(r.Job)
	case r.Do:
		return "core.Do"
	case r.Method == "":
		return absent
	}
	return cell(r.Method) + " " + cell(r.Path)
}

func (r record) attempts() string {
	if r.Attempts == 0 {
		return absent
	}
	return strconv.Itoa(r.Attempts)
}

// stored says what a done record holds, and what a retry gets if that is not a replay.
func (r record) stored() string {
	damaged, gone := "503", "410"
	if r.Do {
		damaged, gone = "core.ErrUnavailable", "core.ErrResultGone"
	}
	switch {
	case r.Cancelled && r.Do:
		return "cancelled: a retry gets core.ErrCancelled"
	case r.Cancelled:
		return "cancelled: a retry gets " + gone
	case r.Damaged:
		return "damaged: a retry gets " + damaged
	case r.ResponseBytes == 0:
		return "not kept: a retry gets " + gone
	case r.Sealed:
		return fmt.Sprintf("sealed, %d bytes stored", r.ResponseBytes)
	case r.Do:
		return fmt.Sprintf("%d bytes stored", r.ResponseBytes)
	}
	return fmt.Sprintf("status %d, %d bytes stored", r.Status, r.ResponseBytes)
}

type listing []record

// The key comes last: it may be of any width, and may run right to left.
func (l listing) print(w io.Writer) {
	fmt.Fprintln(w, "STATE\tLEASE ENDS\tEXPIRES\tFIRST SEEN\tATTEMPTS\tSTEPS\tREQUEST\tSCOPE HASH\tKEY")
	for _, r := range l {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", r.state(), cmp.Or(r.LeaseEnds, absent), cmp.Or(r.Expires, absent),
			cmp.Or(r.FirstSeen, absent), r.attempts(), r.FinishedSteps, r.request(), r.ScopeHash, cell(r.Key))
	}
}

// printFields prints the record on its own, a field to a line.
func (r record) printFields(w io.Writer) {
	fmt.Fprintf(w, "key\t%s\nscope hash\t%s\nrequest\t%s\nstate\t%s\nfirst seen\t%s\nattempts\t%s\nexpires\t%s\n",
		cell(r.Key), r.ScopeHash, r.request(), r.state(), cmp.Or(r.FirstSeen, absent), r.attempts(), cmp.Or(r.Expires, absent))
	switch {
	case r.State != core.Done:
		fmt.Fprintf(w, "lease ends\t%s\n", r.LeaseEnds)
	case r.Do:
		fmt.Fprintf(w, "result\t%s\n", r.stored())
	default:
		fmt.Fprintf(w, "response\t%s\n", r.stored())
	}
	r.printWhy(w)
	switch {
	case r.OutcomeUnknown:
		fmt.Fprintln(w, "outcome unknown\tits process died, perhaps after an effect; release the key only if it had none")
	case r.HalfDone && !r.Parked:
		fmt.Fprintln(w, "half done\ta step has begun, and only a retry can finish it; cancel the key before a refund")
	}
}

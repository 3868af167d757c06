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
	ScopeHash     string     `json:"scope_hash"`
	Key           string     `json:"key"`
	Do            bool       `json:"do"`
	State         core.State `json:"state"`
	Method        string     `json:"method,omitempty"`
	Path          string     `json:"path,omitempty"`
	FirstSeen     string     `json:"first_seen,omitempty"`
	Attempts      int        `json:"attempts,omitempty"`
	FinishedSteps int        `json:"finished_steps"`
	LeaseEnds     string     `json:"lease_ends,omitempty"`
	Expires       string     `json:"expires"`
	Status        int        `json:"status,omitempty"`
	ResponseBytes int        `json:"response_bytes"`
	Sealed        bool       `json:"sealed"`
	Damaged       bool       `json:"damaged"`
}

func describe(e core.Entry) record {
	r := record{
		ScopeHash: hex.EncodeToString(e.ID.Scope[:]), State: e.State,
		FirstSeen: timestamp(e.FirstSeen), Attempts: e.Attempts, FinishedSteps: e.Steps,
		LeaseEnds: timestamp(e.LeaseEnds), Expires: timestamp(e.Expires),
		Status: e.Status, ResponseBytes: e.ResponseBytes, Sealed: e.Sealed, Damaged: e.Damaged,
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

func (r record) request() string {
	switch {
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
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%d\t%s\t%s\t%s\n", r.State, cmp.Or(r.LeaseEnds, absent), r.Expires,
			cmp.Or(r.FirstSeen, absent), r.attempts(), r.FinishedSteps, r.request(), r.ScopeHash, cell(r.Key))
	}
}

// details is a record with its finished steps, and then any that were asked for by name.
type details struct {
	record
	Steps []step `json:"steps"`
}

type step struct {
	Name        string `json:"name"`
	Key         string `json:"downstream_key"`
	Finished    string `json:"finished,omitempty"`
	ResultBytes int    `json:"result_bytes"`
	Sealed      bool   `json:"sealed"`
	Damaged     bool   `json:"damaged"`
}

func describeStep(e core.StepEntry) step {
	return step{e.Name, e.Key, timestamp(e.Finished), e.ResultBytes, e.Sealed, e.Damaged}
}

func (s step) result() string {
	switch {
	case s.Finished == "":
		return "not finished"
	case s.Damaged:
		return "damaged"
	case s.Sealed:
		return fmt.Sprintf("sealed, %d bytes", s.ResultBytes)
	}
	return fmt.Sprintf("%d bytes", s.ResultBytes)
}

func (d details) print(w io.Writer) {
	fmt.Fprintf(w, "key\t%s\nscope hash\t%s\nrequest\t%s\nstate\t%s\nfirst seen\t%s\nattempts\t%s\nexpires\t%s\n",
		cell(d.Key), d.ScopeHash, d.request(), d.State, cmp.Or(d.FirstSeen, absent), d.attempts(), d.Expires)
	switch {
	case d.State != core.Done:
		fmt.Fprintf(w, "lease ends\t%s\n", d.LeaseEnds)
	case d.Do:
		fmt.Fprintf(w, "result\t%s\n", d.stored())
	default:
		fmt.Fprintf(w, "response\t%s\n", d.stored())
	}
	if len(d.Steps) > 0 {
		fmt.Fprintln(w, "\nFINISHED\tRESULT\tDOWNSTREAM KEY\tSTEP")
	}
	for _, s := range d.Steps {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", cmp.Or(s.Finished, absent), s.result(), cmp.Or(s.Key, absent), cell(s.Name))
	}
}

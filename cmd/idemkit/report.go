package main

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/idemkit/idemkit/core"
)

// report is a command's result. It marshals to JSON, or prints itself as
// tab-separated cells.
type report interface{ print(w io.Writer) }

func write(w io.Writer, r report, asJSON bool) error {
	var text bytes.Buffer
	if asJSON {
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(r); err != nil {
			return err
		}
	} else {
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		r.print(table)
		_ = table.Flush() // a buffer takes every write
	}
	_, err := io.WriteString(w, printable(text.String()))
	return err
}

// printable escapes, as JSON does, whatever could steer a terminal or hide in it.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// cell quotes a key unless it is one plain word, so that no two keys print alike.
func cell(key string) string {
	if quoted := strconv.Quote(key); key == "" || strings.Contains(key, " ") || quoted != `"`+key+`"` {
		return quoted
	}
	return key
}

// tally is the number of records that a verb applied to.
type tally map[string]int64

func (t tally) print(w io.Writer) {
	for verb, n := range t {
		fmt.Fprintln(w, verb, n)
	}
}

type counts struct {
	Running       int64 `json:"running"`
	Abandoned     int64 `json:"abandoned"`
	Done          int64 `json:"done"`
	Expired       int64 `json:"expired"`
	ResponseBytes int64 `json:"response_bytes"`
}

func (c counts) print(w io.Writer) {
	fmt.Fprintf(w, "running\t%d\nabandoned\t%d\ndone\t%d\nexpired\t%d\nresponse bytes\t%d\n",
		c.Running, c.Abandoned, c.Done, c.Expired, c.ResponseBytes)
}

type record struct {
	ScopeHash     string     `json:"scope_hash"`
	Key           string     `json:"key"`
	State         core.State `json:"state"`
	LeaseEnds     string     `json:"lease_ends,omitempty"`
	Expires       string     `json:"expires"`
	Status        int        `json:"status,omitempty"`
	ResponseBytes int        `json:"response_bytes"`
	Damaged       bool       `json:"damaged"`
}

func describe(e core.Entry) record {
	return record{
		ScopeHash: hex.EncodeToString(e.ID.Scope[:]), Key: e.ID.Key, State: e.State,
		LeaseEnds: timestamp(e.LeaseEnds), Expires: timestamp(e.Expires),
		Status: e.Status, ResponseBytes: e.ResponseBytes, Damaged: e.Damaged,
	}
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func (r record) print(w io.Writer) {
	fmt.Fprintf(w, "key\t%s\nscope hash\t%s\nstate\t%s\nexpires\t%s\n", cell(r.Key), r.ScopeHash, r.State, r.Expires)
	switch {
	case r.State != core.Done:
		fmt.Fprintf(w, "lease ends\t%s\n", r.LeaseEnds)
	case r.Damaged:
		fmt.Fprintln(w, "response\tdamaged: a retry gets 503")
	case r.Status == 0:
		fmt.Fprintln(w, "response\tnot kept: a retry gets 410")
	default:
		fmt.Fprintf(w, "response\tstatus %d, %d bytes stored\n", r.Status, r.ResponseBytes)
	}
}

type listing []record

// The key comes last: it is the one cell of any width, and may run right to left.
func (l listing) print(w io.Writer) {
	fmt.Fprintln(w, "STATE\tLEASE ENDS\tEXPIRES\tSCOPE HASH\tKEY")
	for _, r := range l {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", r.State, r.LeaseEnds, r.Expires, r.ScopeHash, cell(r.Key))
	}
}

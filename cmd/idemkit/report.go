package main

import (
	"bytes"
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

// tally is one figure with its name, such as the number of records that a verb applied to.
type tally map[string]int64

func (t tally) print(w io.Writer) {
	for verb, n := range t {
		fmt.Fprintln(w, verb, n)
	}
}

type counts struct {
	Running          int64 `json:"running"`
	Abandoned        int64 `json:"abandoned"`
	Done             int64 `json:"done"`
	Expired          int64 `json:"expired"`
	ResponseBytes    int64 `json:"response_bytes"`
	HalfDone         int64 `json:"half_done"`
	ParkedKeys       int64 `json:"parked_keys"`
	UnknownOutcomes  int64 `json:"unknown_outcomes"`
	UnfinishedJobs   int64 `json:"unfinished_jobs"`
	ParkedJobs       int64 `json:"parked_jobs"`
	OldestJobSeconds int64 `json:"oldest_job_seconds"`
}

func count(s core.Stats) counts {
	return counts{
		Running: s.Running, Abandoned: s.Abandoned, Done: s.Done, Expired: s.Expired, ResponseBytes: s.ResponseBytes,
		HalfDone: s.HalfDone, ParkedKeys: s.ParkedKeys, UnknownOutcomes: s.UnknownOutcomes,
		UnfinishedJobs: s.UnfinishedJobs, ParkedJobs: s.ParkedJobs, OldestJobSeconds: int64(s.OldestJob.Seconds()),
	}
}

func (c counts) print(w io.Writer) {
	fmt.Fprintf(w, "running\t%d\nabandoned\t%d\ndone\t%d\nexpired\t%d\nresponse bytes\t%d\n",
		c.Running, c.Abandoned, c.Done, c.Expired, c.ResponseBytes)
	fmt.Fprintf(w, "parked keys\t%d\nunknown outcomes\t%d\n", c.ParkedKeys, c.UnknownOutcomes)
	fmt.Fprintf(w, "half done\t%d\nunfinished jobs\t%d\nparked jobs\t%d\noldest job\t%v\n",
		c.HalfDone, c.UnfinishedJobs, c.ParkedJobs, time.Duration(c.OldestJobSeconds)*time.Second)
}

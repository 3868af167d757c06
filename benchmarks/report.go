package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// table is one of those on the performance page. Its first figure is shown with its range.
type table struct {
	heading string
	figures []figure
}

var (
	loadTable    = &table{"Under load", []figure{perSecond, p50, p99, peakMemory, writtenPerKey}}
	fullTable    = &table{"A full store", []figure{perSecond, p99, peakMemory, swept, diskPerKey, writtenPerKey}}
	backlogTable = &table{"A backlog of jobs", []figure{jobsPerSecond, peakMemory, writtenPerKey}}
	idleTable    = &table{"An idle Finish", []figure{pagesRead}}
	burstTable   = &table{"Bursts and large bodies", []figure{longest, peakMemory}}
	microTable   = &table{"One request", []figure{nanoseconds, allocations}}
)

func printSummary(out io.Writer, s settings, scenarios []scenario) {
	fmt.Fprintf(out, "# All figures\n\nFrom one run under %s on %s/%s, with %d CPUs. A round under load lasts %v, or half that against the release and between drivers.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.duration)
	printFigures(out, scenarios...)
	printTargets(out, scenarios...)
}

// printFigures writes the tables of the performance page, under its headings.
func printFigures(out io.Writer, scenarios ...scenario) {
	var ratios [][]string
	for _, s := range scenarios {
		for _, c := range s.comparisons {
			if c.against != nil {
				ratios = append(ratios, slices.Concat([]string{s.title}, c.cells(), c.certainty()))
			}
		}
	}
	printTable(out, "Ratios", []string{"Work", "Contender", "Against", "Figure"}, []string{"Ratio", "95% interval", "Rounds"}, ratios)

	for _, t := range []*table{loadTable, fullTable, backlogTable, idleTable, burstTable, microTable} {
		var rows [][]string
		for _, s := range scenarios {
			if s.table == t {
				rows = append(rows, t.rows(s)...)
			}
		}
		var columns []string
		for _, f := range t.figures {
			columns = append(columns, f.name)
		}
		printTable(out, t.heading, []string{"Work", "Contender"}, slices.Insert(columns, 1, "Range"), rows)
	}
}

func (t *table) rows(s scenario) (rows [][]string) {
	for _, c := range s.contenders {
		row := []string{s.title, c.name}
		if len(rows) > 0 {
			row[0] = ""
		}
		for _, f := range t.figures {
			row = append(row, number(f.median(c)))
		}
		span := "one round"
		if all := t.figures[0].sorted(c); len(all) > 1 {
			span = number(all[0]) + " to " + number(all[len(all)-1])
		}
		rows = append(rows, slices.Insert(row, 3, span))
	}
	return rows
}

// printTargets is for those who tune idemkit, and has no place in the docs.
func printTargets(out io.Writer, scenarios ...scenario) {
	var rows [][]string
	for _, s := range scenarios {
		for _, c := range s.comparisons {
			if c.atLeast > 0 || c.atMost > 0 {
				rows = append(rows, slices.Concat([]string{s.name}, c.cells(), c.certainty(), c.verdict()))
			}
		}
	}
	printTable(out, "Targets (not for the docs)", []string{"Scenario", "Contender", "Against", "Figure"}, []string{"Result", "95% interval", "Rounds", "Target", "Met"}, rows)
}

func (c comparison) cells() []string {
	if c.against == nil {
		return []string{c.of.name, "", c.figure.name, number(c.value())}
	}
	return []string{c.of.name, c.against.name, c.figure.name, fmt.Sprintf("%.2f×", c.value())}
}

// certainty gives the interval of a ratio that has enough rounds for one, and their number.
func (c comparison) certainty() []string {
	interval := ""
	if low, high, ok := medianInterval(c.byRound()); ok && c.against != nil {
		interval = fmt.Sprintf("%.2f to %.2f", low, high)
	}
	return []string{interval, fmt.Sprint(len(c.of.rounds))}
}

func (c comparison) verdict() []string {
	bound, met := english.Sprint(c.atLeast, " or more"), c.value() >= c.atLeast
	if c.atMost > 0 {
		bound, met = english.Sprint(c.atMost, " or less"), c.value() <= c.atMost
	}
	if met {
		return []string{bound, "yes"}
	}
	return []string{bound, "NO"}
}

// english groups the digits of a number.
var english = message.NewPrinter(language.English)

func number(v float64) string {
	if math.IsNaN(v) { // not measured
		return ""
	}
	if v >= 100 || v == math.Trunc(v) {
		return english.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

// printTable writes Markdown, unpadded so that its lines fit the docs.
func printTable(out io.Writer, heading string, words, numbers []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n## %s\n\n| %s |\n", heading, strings.Join(slices.Concat(words, numbers), " | "))
	fmt.Fprintf(out, "|%s%s\n", strings.Repeat("---|", len(words)), strings.Repeat("--:|", len(numbers)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}

package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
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
	loadTable    = &table{"Under load", []figure{perSecond, p99, peakMemory}}
	streamTable  = &table{"Streams", []figure{firstEvent}}
	backlogTable = &table{"A backlog of jobs", []figure{jobsPerSecond, peakMemory}}
	fullTable    = &table{"A full store", []figure{perSecond, p99, peakMemory, diskPerKey, writtenPerKey}}
)

// section is a heading and its table in Markdown, which is empty if it has no rows.
type section struct{ heading, table string }

func printSummary(out io.Writer, scenarios []scenario) {
	fmt.Fprintf(out, "# All figures\n\nFrom one run under %s on %s/%s, with %d CPUs.\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	printTables(out, append(figuresOf(scenarios...), targetsOf(scenarios...)))
}

func printTables(out io.Writer, sections []section) {
	for _, s := range sections {
		if s.table != "" {
			fmt.Fprintf(out, "\n## %s\n\n%s", s.heading, s.table)
		}
	}
}

// updatePage replaces the first table under each heading of the page.
func updatePage(path string, sections []section) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	for _, s := range sections {
		at := regexp.MustCompile(`(?m)^## ` + regexp.QuoteMeta(s.heading) + `\n(?:[^|#\n].*\n|\n)*((?:\|.*\n)+)`).FindSubmatchIndex(page)
		if at == nil {
			return fmt.Errorf("%s has no table under the heading %q", path, s.heading)
		}
		page = slices.Replace(page, at[2], at[3], []byte(s.table)...)
	}
	return os.WriteFile(path, page, 0o644)
}

// figuresOf returns the tables of the performance page.
func figuresOf(scenarios ...scenario) []section {
	var ratios [][]string
	rows := map[*table][][]string{}
	for _, s := range scenarios {
		if s.unpublished {
			continue
		}
		rows[s.table] = append(rows[s.table], s.table.rows(s)...)
		for _, c := range s.comparisons {
			if c.against != nil && !c.subtracts {
				ratios = append(ratios, []string{s.title, c.of.name, c.against.name, c.result()})
			}
		}
	}
	sections := []section{{"Ratios", markdown([]string{"Work", "Contender", "Against"}, []string{"Ratio"}, ratios)}}
	for _, t := range []*table{loadTable, streamTable, backlogTable, fullTable} {
		var columns []string
		for _, f := range t.figures {
			columns = append(columns, f.name)
		}
		sections = append(sections, section{t.heading, markdown([]string{"Work", "Contender"}, slices.Insert(columns, 1, "Range"), rows[t])})
	}
	return sections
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

// targetsOf is for those who tune idemkit, and has no place in the docs.
func targetsOf(scenarios ...scenario) section {
	var rows [][]string
	for _, s := range scenarios {
		for _, c := range s.comparisons {
			if c.atLeast == 0 && c.atMost == 0 {
				continue
			}
			against := ""
			if c.against != nil {
				against = c.against.name + ", " + number(c.figure.median(c.against))
			}
			of := c.of.name + ", " + number(c.figure.median(c.of))
			rows = append(rows, slices.Concat([]string{s.name, c.figure.name, of, against, c.result()}, c.certainty(), c.verdict()))
		}
	}
	return section{"Targets (not for the docs)",
		markdown([]string{"Scenario", "Figure", "Contender", "Against"}, []string{"Result", "95% interval", "Rounds", "Target", "Met"}, rows)}
}

func (c comparison) result() string {
	switch {
	case c.against == nil:
		return number(c.value())
	case c.subtracts:
		return fmt.Sprintf("%+.2f", c.value())
	}
	return fmt.Sprintf("%.2f×", c.value())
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

// markdown returns a table, unpadded so that its lines fit the docs.
func markdown(words, numbers []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "| %s |\n", strings.Join(slices.Concat(words, numbers), " | "))
	fmt.Fprintf(&out, "|%s%s\n", strings.Repeat("---|", len(words)), strings.Repeat("--:|", len(numbers)))
	for _, row := range rows {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(row, " | "))
	}
	return out.String()
}

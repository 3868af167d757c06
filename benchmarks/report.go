package main

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// figure is one number that a round yields.
type figure struct {
	name string
	in   func(round) float64
}

var (
	perSecond  = figure{"requests/s", func(r round) float64 { return r.PerSecond }}
	p50        = figure{"p50 ms", func(r round) float64 { return r.P50.Seconds() * 1000 }}
	p99        = figure{"p99 ms", func(r round) float64 { return r.P99.Seconds() * 1000 }}
	peakMemory = figure{"peak MiB", func(r round) float64 { return r.peakMiB }}
	swept      = figure{"records swept a round", func(r round) float64 { return r.swept }}
	diskPerKey = figure{"disk bytes a key", func(r round) float64 { return r.diskPerKey }}
)

func (f figure) sorted(c *contender) []float64 {
	values := make([]float64, len(c.rounds))
	for i, r := range c.rounds {
		values[i] = f.in(r)
	}
	slices.Sort(values)
	return values
}

func (f figure) median(c *contender) float64 {
	v := f.sorted(c)
	return (v[(len(v)-1)/2] + v[len(v)/2]) / 2
}

// printReport writes two Markdown tables that also read well in a terminal.
func printReport(out io.Writer, s settings, scenarios []scenario) {
	fmt.Fprintf(out, "\n%s on %s/%s with %d CPUs. Medians of %d rounds of %v. On fiber v2 at 64 connections, unless a row says otherwise.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), s.rounds, s.duration)
	var figures, targets [][]string
	for _, scenario := range scenarios {
		for _, c := range scenario.contenders {
			rates := perSecond.sorted(c)
			figures = append(figures, []string{scenario.title, c.name,
				number(perSecond.median(c)), number(rates[0]) + " to " + number(rates[len(rates)-1]),
				number(p50.median(c)), number(p99.median(c)), number(peakMemory.median(c))})
		}
		for _, t := range scenario.targets {
			targets = append(targets, append([]string{scenario.title}, t.cells()...))
		}
	}
	printTable(out, []string{"Work", "Contender", perSecond.name, "range", p50.name, p99.name, peakMemory.name}, figures)
	printTable(out, []string{"Work", "Figure", "Against", "Result", "Target", "Met"}, targets)
}

func (t target) cells() []string {
	value, against, unit := t.figure.median(t.of), "", ""
	if t.against != nil {
		value, against, unit = value/t.figure.median(t.against), t.against.name, "×"
	}
	bound, met := "", ""
	verdicts := map[bool]string{true: "yes", false: "NO"}
	switch {
	case t.atLeast > 0:
		bound, met = fmt.Sprint(t.atLeast, unit, " or more"), verdicts[value >= t.atLeast]
	case t.atMost > 0:
		bound, met = fmt.Sprint(t.atMost, unit, " or less"), verdicts[value <= t.atMost]
	}
	return []string{t.figure.name, against, number(value) + unit, bound, met}
}

// english groups the digits of a number.
var english = message.NewPrinter(language.English)

func number(v float64) string {
	if v >= 100 {
		return english.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.2f", v)
}

func printTable(out io.Writer, head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintln(out)
	table := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for _, row := range append([][]string{head, slices.Repeat([]string{"---"}, len(head))}, rows...) {
		fmt.Fprintf(table, "| %s\t|\n", strings.Join(row, "\t| "))
	}
	table.Flush()
}

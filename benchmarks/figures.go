package main

import (
	"math"
	"slices"
)

// figure is one number that a round yields.
type figure struct {
	name string
	in   func(round) float64
}

var (
	perSecond     = figure{"Requests/s", func(r round) float64 { return r.PerSecond }}
	firstEvent    = figure{"First event ms", func(r round) float64 { return r.P50.Seconds() * 1000 }}
	p99           = figure{"p99 ms", func(r round) float64 { return r.P99.Seconds() * 1000 }}
	peakMemory    = figure{"Peak MiB", func(r round) float64 { return math.Round(r.peakMiB) }}
	writtenPerKey = figure{"Bytes written a key", func(r round) float64 { return math.Round(r.writtenPerKey) }}
	swept         = figure{"Swept a round", func(r round) float64 { return r.swept }}
	diskPerKey    = figure{"Bytes stored a key", func(r round) float64 { return r.diskPerKey }}
	jobsPerSecond = figure{"Jobs/s", func(r round) float64 { return r.PerSecond }}
)

func (f figure) sorted(c *contender) []float64 { return comparison{figure: f, of: c}.byRound() }

func (f figure) median(c *contender) float64 { return median(f.sorted(c)) }

// comparison is a figure of one contender, or with against, its ratio to
// another's. It has at most one bound, which is its target.
type comparison struct {
	figure          figure
	of, against     *contender
	atLeast, atMost float64
	// subtracts takes the difference in place of the ratio.
	subtracts bool
}

// byRound returns each round's value, sorted. A ratio is taken within a round,
// because the machine's speed drifts from one round to the next.
func (c comparison) byRound() []float64 {
	values := make([]float64, len(c.of.rounds))
	for i, r := range c.of.rounds {
		values[i] = c.figure.in(r)
		if c.subtracts {
			values[i] -= c.figure.in(c.against.rounds[i])
		} else if c.against != nil {
			values[i] /= c.figure.in(c.against.rounds[i])
		}
	}
	slices.Sort(values)
	return values
}

func (c comparison) value() float64 { return median(c.byRound()) }

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// medianInterval returns the two values between which the true median lies, with
// a confidence of 95%. Each value falls below it as a coin falls heads, so this
// assumes nothing of how they are spread. Fewer than six give no such interval.
func medianInterval(sorted []float64) (low, high float64, ok bool) {
	n := len(sorted)
	exactly := math.Pow(0.5, float64(n)) // the chance that exactly k values fall below
	for k, atMost := 0, exactly; atMost <= 0.025 && k < n/2; k++ {
		low, high, ok = sorted[k], sorted[n-1-k], true
		exactly *= float64(n-k) / float64(k+1)
		atMost += exactly
	}
	return low, high, ok
}

// Command benchmarks measures idemkit against its peers. Each contender is a
// server in a process of its own, on loopback, and this process is the load.
// Contenders take turns, round after round, and each figure is a median.
//
// A wrong response fails the run. A missed target does not: the table says so.
// Run it from inside the checkout, while nothing else runs:
//
//	go run ./benchmarks -scenarios new,replay -cpuprofile /tmp/profiles
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type settings struct {
	scenarios, chart, profiles, dir string
	rounds, keys, expiring          int
	warmup, duration                time.Duration
	oursOnly                        bool
}

func main() {
	var s settings
	flag.StringVar(&s.scenarios, "scenarios", scenarioNames(), "which to run, separated by commas")
	flag.IntVar(&s.rounds, "rounds", 5, "how often each contender runs")
	flag.DurationVar(&s.duration, "duration", 2*time.Second, "the measured part of a round")
	flag.DurationVar(&s.warmup, "warmup", 400*time.Millisecond, "the load before it")
	flag.IntVar(&s.keys, "keys", 1_000_000, "live keys in the scenario large, whose baseline has a tenth")
	flag.IntVar(&s.expiring, "expiring", 2000, "records that expire each second in the scenario large")
	flag.BoolVar(&s.oursOnly, "ours", false, "leave out the peers")
	flag.StringVar(&s.profiles, "cpuprofile", "", "a folder for a CPU profile of each round of idemkit")
	flag.StringVar(&s.chart, "chart", "", "an SVG file for the chart of the scenario new")
	flag.StringVar(&s.dir, "dir", "/var/tmp", "where the SQLite files go: a real disk, or fsync costs nothing")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, s settings, out io.Writer) (err error) {
	if s.rounds < 1 || s.duration <= 0 || s.warmup < 0 || s.keys < 10 || s.expiring < 1 {
		return errors.New("-rounds, -duration and -expiring must be positive, -warmup not negative, and -keys at least 10")
	}
	scenarios, err := chooseScenarios(s)
	if err != nil {
		return err
	}
	h := &harness{settings: s, seeded: map[int]string{}}
	defer func() { err = errors.Join(err, h.close()) }()
	if err := h.prepare(ctx); err != nil {
		return err
	}
	for _, scenario := range scenarios {
		if err := h.measure(ctx, scenario); err != nil {
			return fmt.Errorf("%s: %w", scenario.name, err)
		}
	}
	printReport(out, s, scenarios)
	if s.chart == "" {
		return nil
	}
	return drawChart(s.chart, scenarios[0])
}

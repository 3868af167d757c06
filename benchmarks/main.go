// Command benchmarks measures idemkit against its peers. Each contender is a
// server in a process of its own, on loopback, and this process is the load.
// Contenders take turns, round after round, and each figure is a median.
//
// Standard output gets the tables of the performance page, in Markdown, and then
// the targets. Progress goes to standard error.
//
// A wrong response fails the run. A missed target does not: the table says so.
// Run it from inside the checkout, while nothing else runs:
//
//	go run ./benchmarks -scenarios new,replay -cpuprofile /tmp/profiles
//
// To build now and measure later, give both commands the same choice of
// scenarios and contenders:
//
//	go run ./benchmarks -scenarios release-new -build bin
//	go run ./benchmarks -scenarios release-new -built bin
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
	scenarios, contenders                   string
	build, built, profiles, dir             string
	chart, page                             string
	rounds, keys, expiring, backlog, stored int
	warmup, duration                        time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.scenarios, "scenarios", "", "which to run, separated by commas: "+scenarioNames()+" (default all)")
	flag.StringVar(&s.contenders, "contenders", "", "which to run, separated by commas, such as idemkit,textbook (default all)")
	flag.StringVar(&s.build, "build", "", "build the servers into this folder, and measure nothing")
	flag.StringVar(&s.built, "built", "", "measure the servers that -build left in this folder")
	flag.IntVar(&s.rounds, "rounds", 5, "how often each contender runs; slow scenarios take fewer rounds, and close ones more")
	flag.DurationVar(&s.duration, "duration", time.Second, "the measured part of a round")
	flag.DurationVar(&s.warmup, "warmup", 200*time.Millisecond, "the load before it")
	flag.IntVar(&s.keys, "keys", 10_000_000, "live keys in the scenario full, at about 700 bytes of disk each")
	flag.IntVar(&s.backlog, "backlog", 100_000, "queued jobs in the scenario backlog")
	flag.IntVar(&s.expiring, "expiring", 2000, "records that expire each second in the scenario full")
	flag.IntVar(&s.stored, "stored", 25_000, "keys in the scenario replay")
	flag.StringVar(&s.profiles, "cpuprofile", "", "a folder for a CPU profile of each round of idemkit")
	flag.StringVar(&s.chart, "chart", "", "an SVG file for the chart of the scenario new")
	flag.StringVar(&s.page, "page", "", "a Markdown file whose tables this run replaces, each under its heading")
	flag.StringVar(&s.dir, "dir", "/var/tmp", "where the SQLite files go: a real disk, or fsync costs nothing")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (s settings) validate() error {
	switch {
	case min(s.rounds, s.expiring, s.stored, s.backlog) < 1 || s.duration <= 0:
		return errors.New("-rounds, -duration, -expiring, -stored and -backlog must be positive")
	case s.warmup < 0:
		return errors.New("-warmup must not be negative")
	case s.keys < 10:
		return errors.New("-keys must be at least 10")
	case s.build != "" && s.built != "":
		return errors.New("give -build or -built, not both")
	}
	return nil
}

func run(ctx context.Context, s settings, out io.Writer) (err error) {
	if err := s.validate(); err != nil {
		return err
	}
	scenarios, err := chooseScenarios(s)
	if err != nil {
		return err
	}
	if s.build != "" {
		return build(ctx, s.build, scenarios)
	}
	h := &harness{settings: s}
	defer func() { err = errors.Join(err, h.close()) }()
	if err := h.prepare(ctx, scenarios); err != nil {
		return err
	}
	// A scenario that fails does not cost the figures of the others.
	var measured []scenario
	for i, scenario := range scenarios {
		log.Printf("scenario %d of %d: %s", i+1, len(scenarios), scenario.name)
		if failure := h.measure(ctx, scenario); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", scenario.name, failure))
			if ctx.Err() != nil {
				break
			}
			log.Printf("%s FAILED: %v", scenario.name, failure)
			continue
		}
		measured = append(measured, scenario)
		printTables(log.Writer(), append(figuresOf(scenario), targetsOf(scenario))) // A run that is cut short still shows these.
		if s.chart != "" && scenario.name == charted {
			err = errors.Join(err, drawChart(s.chart, scenario))
		}
	}
	if len(measured) > 0 {
		printSummary(out, measured)
	}
	if s.page != "" && err == nil {
		return updatePage(s.page, figuresOf(measured...))
	}
	return err
}

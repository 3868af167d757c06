package main

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/sqlitestore"
)

func threeSteps(plan load.Plan) scenario {
	engine := &contender{id: "dbos", name: "DBOS on SQLite", program: dbosServer, play: steady(plan)}
	steps := serving("idemkit", "idemkit, plain steps", subject, "-middleware sqlite -work steps", steady(plan))
	job := serving("job", "idemkit, a job", variant, "-middleware sqlite -work job", steady(plan))
	return scenario{name: "steps", title: "Three steps", table: loadTable, contenders: []*contender{engine, job, steps},
		comparisons: []comparison{{figure: perSecond, of: steps, against: engine}, {figure: perSecond, of: job, against: engine, atLeast: 12}}}
}

const withQueue = "-middleware sqlite -work queue"

// backlogs has one process queue the jobs and another finish them, so that the
// peak of memory is that of Finish alone.
func backlogs(jobs int) scenario {
	of := func(id string, jobs int) *contender {
		return serving(id, english.Sprintf("%d queued", jobs), variant, withQueue, func(ctx context.Context, t turn) (round, error) {
			if _, err := t.serve(ctx, decodeResult, fmt.Sprint("-queue=", jobs)); err != nil {
				return round{}, err
			}
			return t.serve(ctx, decodeResult, fmt.Sprint("-drain=", jobs))
		})
	}
	small, large := of("small", jobs/10), of("large", jobs)
	return scenario{name: "backlog", title: "Finish drains jobs", table: backlogTable, effort: single, contenders: []*contender{small, large},
		comparisons: []comparison{{figure: peakMemory, of: large, against: small, atMost: 1.5}}}
}

// idleFinish counts what Finish reads of the database while no job is owed.
func idleFinish(doneKeys int, idle time.Duration) scenario {
	beside := func(id string, doneKeys int) *contender {
		return serving(id, english.Sprintf("%d done keys", doneKeys), variant, withQueue, func(ctx context.Context, t turn) (r round, err error) {
			if err := createWithDoneKeys(ctx, t.db, doneKeys); err != nil {
				return r, err
			}
			var bytesRead float64
			r, err = t.serve(ctx, func(greeting string) (_ load.Result, err error) {
				bytesRead, err = strconv.ParseFloat(greeting, 64)
				return load.Result{}, err
			}, fmt.Sprint("-idle=", idle))
			r.pagesRead = math.Floor(bytesRead / 4096) // The rest is the few bytes that the Go runtime reads.
			return r, err
		})
	}
	empty, full := beside("empty", 0), beside("full", doneKeys)
	return scenario{name: "idle", title: fmt.Sprintf("No job for %v", idle), table: idleTable, effort: single, contenders: []*contender{empty, full},
		comparisons: []comparison{{figure: pagesRead, of: full, against: empty, atMost: 1}}}
}

// createWithDoneKeys creates even an empty file: a server that had would find its pages cached.
func createWithDoneKeys(ctx context.Context, path string, keys int) error {
	if keys > 0 {
		return (&fullStore{live: keys}).seed(ctx, path)
	}
	store, err := sqlitestore.Open(path, sqlitestore.Options{})
	if err != nil {
		return err
	}
	return store.Close()
}

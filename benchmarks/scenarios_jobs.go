package main

import (
	"context"
	"fmt"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

func threeSteps(plan load.Plan) scenario {
	engine := &contender{id: "dbos", name: "DBOS on SQLite", program: dbosServer, play: steady(plan)}
	steps := serving("idemkit", "idemkit, plain steps", subject, "-middleware sqlite -work steps", steady(plan))
	job := serving("job", "idemkit, a job", variant, "-middleware sqlite -work job", steady(plan))
	return scenario{name: "steps", title: "Three steps", table: loadTable, contenders: []*contender{engine, job, steps},
		comparisons: []comparison{{figure: perSecond, of: steps, against: engine}, {figure: perSecond, of: job, against: engine, atLeast: 10}}}
}

// backlog has one process queue the jobs and another finish them, so that the
// peak of memory is that of Finish alone.
func backlog(jobs int) scenario {
	ours := serving("idemkit", "idemkit", subject, "-middleware sqlite -work queue", func(ctx context.Context, t turn) (round, error) {
		if _, err := t.serve(ctx, decodeResult, fmt.Sprint("-queue=", jobs)); err != nil {
			return round{}, err
		}
		return t.serve(ctx, decodeResult, fmt.Sprint("-drain=", jobs))
	})
	return scenario{name: "backlog", title: english.Sprintf("%d queued", jobs), table: backlogTable, effort: single, contenders: []*contender{ours}}
}

package upgradetest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/steptest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// shortRetention is that of both releases while they share jobs.
const shortRetention = 300 * time.Millisecond

// jobServer is today's code, whose requests run a job or queue one.
type jobServer struct {
	server
	store  testdb.Store
	engine *core.Engine
}

// startWithJobs serves a job whose input is the request's key. It fails after its
// step while the provider is down, and otherwise adds a row for its input and that
// step's result. Nothing calls Finish.
func (d deploy) startWithJobs(config core.Config, providerIsDown bool) jobServer {
	s := jobServer{store: d.db.Open(d)}
	config.Store, config.Policy.Retention = s.store, shortRetention
	s.engine = d.newEngine(config)
	job := core.NewJob(s.engine, "checkout", func(ctx context.Context, key string) (string, error) {
		prepared, err := prepare(ctx)
		if err != nil || providerIsDown {
			return "", fmt.Errorf("<nil>%s", prepared)
		}
		return byNew + prepared, recordRun(ctx, "job of "+key+prepared)
	})
	s.server = d.serve(s.engine, func(w http.ResponseWriter, r *http.Request) {
		var result string
		var err error
		if key := r.Header.Get("Idempotency-Key"); r.Header.Get("Then") == "queue" {
			err = job.Queue(r.Context(), key)
		} else {
			result, err = job.Run(r.Context(), key)
		}
		if err != nil {
			http.Error(w, fmt.Sprint("failed: ", err), http.StatusBadGateway)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, result)
	})
	return s
}

// awaitOldSweep returns once the old server has swept a key that is younger than
// all before it. No other store may be sweeping.
func (d deploy) awaitOldSweep(old server, operator testdb.Store, key string) {
	old.answers(key, 201, byOld)
	testdb.Eventually(d, "the old server has swept", func() bool {
		return testdb.Count(d, operator.DB(), `SELECT count(*) FROM idemkit_records WHERE key = $1`, []byte(key)) == 0
	})
}

func leavesJobsAlone(d deploy)       { d.rollBackOverJobs(nil) }
func leavesSealedJobsAlone(d deploy) { d.rollBackOverJobs([][]byte{[]byte(secret)}) }

// rollBackOverJobs leaves jobs of each kind to the old release, for longer than
// the retention, and then finishes them with today's code.
func (d deploy) rollBackOverJobs(secrets [][]byte) {
	_, stop := d.startOld() // for the app's table
	stop()
	steps := map[string]string{} // the result of each job's step, by key
	hasty := d.startWithJobs(core.Config{Secrets: secrets, FinishWithin: time.Nanosecond}, true)
	for _, key := range []string{"parked", "parked and retried"} {
		steps[key] = hasty.leaveHalfDone(key)
	}
	if err := steptest.Finish(d.Context(), hasty.engine); !errors.Is(err, core.ErrOutcomeUnknown) {
		d.Fatalf("Finish did not park the late jobs: %v", err)
	}
	patient := d.startWithJobs(core.Config{Secrets: secrets}, true)
	for _, key := range []string{"unfinished", "unfinished and retried"} {
		steps[key] = patient.leaveHalfDone(key)
	}
	if status, body := patient.post("queued", "queue"); status != 201 {
		d.Fatalf("queueing got %d %s", status, body)
	}
	testdb.Must(d, errors.Join(hasty.store.Close(), patient.store.Close()))

	operator := d.db.OpenAsOperator(d)
	for _, life := range []string{"first", "second"} {
		old, stop := d.startOld(fmt.Sprint("-retention=", shortRetention))
		for _, key := range []string{"parked and retried", "unfinished and retried"} {
			// The old handler knows no job, so it does the work in its own way, unless the
			// key is sealed and has yet to expire. Either way the job must not be touched.
			status, body := old.post(key, "")
			if refused := status == 422 || status == 503; status != 201 && (secrets == nil || !refused) {
				d.Errorf("the old server answered %q with %d %s", key, status, body)
			}
		}
		d.awaitOldSweep(old, operator, "in the old server's "+life+" life")
		d.oldCommand("stats")
		d.oldCommand("list")
		stop()
	}

	current := d.startWithJobs(core.Config{Secrets: secrets}, false)
	testdb.Must(d, steptest.Finish(d.Context(), current.engine))
	const jobRuns = `SELECT count(*) FROM runs WHERE key LIKE 'job of %'`
	d.wantCount(operator, 3, jobRuns)
	var parked []core.ID
	for entry, err := range operator.Admin().Jobs(d.Context()) {
		testdb.Must(d, err)
		parked = append(parked, entry.ID)
	}
	for _, id := range parked {
		testdb.Must(d, operator.Admin().Retry(d.Context(), id, time.Hour))
	}
	testdb.Must(d, steptest.Finish(d.Context(), current.engine))

	d.wantCount(operator, 5, jobRuns)
	d.wantCount(operator, 1, `SELECT count(*) FROM runs WHERE key LIKE 'job of queued,%'`)
	for key, step := range steps {
		if n := testdb.Count(d, operator.DB(), `SELECT count(*) FROM runs WHERE key = $1`, "job of "+key+step); n != 1 {
			d.Errorf("%d runs of %q have its input and its first step%s", n, key, step)
		}
	}
	d.wantCount(operator, 0, `SELECT count(*) FROM idemkit_jobs`)
}

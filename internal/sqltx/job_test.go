package sqltx_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func newReceipt(a app) *core.Job[string, int] {
	return core.NewJob(a.engine, "receipt", func(context.Context, string) (int, error) { return 0, nil })
}

// owes counts the receipts that have been queued.
func (a app) owes(want int) {
	a.t.Helper()
	got := 0
	for _, err := range a.store.(core.JobStore).OwedJobs(a.t.Context(), "receipt") {
		testdb.Must(a.t, err)
		got++
	}
	if got != want {
		a.t.Errorf("%d jobs are owed, want %d", got, want)
	}
}

func TestARollbackPastAQueuedJobFailsTheRequest(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		receipt, kept := newReceipt(a), 0
		for program, commits := range map[string]bool{
			`SAVEPOINT a|Queue|ROLLBACK TO a`:                                     false,
			`SAVEPOINT "a"; SAVEPOINT b|Queue|RELEASE b; ROLLBACK TO SAVEPOINT A`: false,
			`SAVEPOINT a|Queue|SAVEPOINT b|SAVEPOINT a|RELEASE b|ROLLBACK TO a`:   false,
			`SAVEPOINT a|Queue|RELEASE a`:                                         true,
			`Queue|SAVEPOINT a|ROLLBACK TO a|ROLLBACK TO a`:                       true,
			`SAVEPOINT a|Queue|SAVEPOINT a|ROLLBACK TO a`:                         true,
		} {
			for way := range 3 {
				status := a.post("", func(ctx context.Context) int {
					db := a.handles(ctx)[way%2]
					if way == 2 {
						tx := a.begin(ctx, nil)
						defer tx.Commit() //nolint:errcheck // The status tells.
						db = tx
					}
					for line := range strings.SplitSeq(program, "|") {
						if line == "Queue" {
							testdb.Must(t, receipt.Queue(ctx, "order"))
						} else {
							a.exec(ctx, db, line)
						}
					}
					return http.StatusCreated
				})
				if (status == http.StatusCreated) != commits {
					t.Errorf("%s, way %d: got status %d", program, way, status)
				} else if commits {
					kept++
				}
			}
		}
		a.owes(kept)
	})
}

func TestATransactionQueuesOnlySoManyJobs(t *testing.T) {
	if testing.Short() {
		t.Skip("it encodes 70 MiB of input")
	}
	inEachApp(t, func(t *testing.T, a app) {
		a = a.with(func(c *core.Config) { c.MaxResponseBytes = 32 << 20 })
		receipt := newReceipt(a)
		for input, limit := range map[string]int{"small": 10_000, strings.Repeat("x", 7<<20): 9} {
			a.answer(http.StatusInternalServerError, func(ctx context.Context) {
				for range limit {
					testdb.Must(t, receipt.Queue(ctx, input))
				}
				testdb.Names(t, receipt.Queue(ctx, input), "several steps")
			})
		}
		a.owes(0)
	})
}

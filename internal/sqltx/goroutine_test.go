package sqltx_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"testing"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// none is the context of a data layer that passes none.
var none = context.Background()

// serve runs a handler for a request with no key.
func (a app) serve(method string, handler http.HandlerFunc) {
	idemhttp.New(a.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(handler).
		ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, "/", nil))
}

// do runs fn in a Do, under a key that is new unless fn failed.
func (a app) do(ctx context.Context, key string, fn func(context.Context) error) error {
	_, err := core.Do(ctx, a.engine, core.Call{Scope: "calls", Key: key}, func(ctx context.Context) (int, error) { return 0, fn(ctx) })
	return err
}

func TestAStatementWithNoContextJoinsTheRequestOfItsGoroutine(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		prepared, err := a.db.Prepare(insertOrder)
		testdb.Must(t, err)
		a.joins(func(ctx context.Context) {
			tx, err := a.db.Begin() // as GORM does around each write
			testdb.Must(t, err)
			a.insert(none, tx, 1)
			testdb.Must(t, tx.Commit())
			a.insert(ctx, a.db, 2)
			_, err = prepared.Exec(3)
			testdb.Must(t, err)
			a.sees(none, a.db, 3)
			a.sees(core.Outside(none), a.db, 0)
		}, 1, 2, 3)
	})
}

func TestOnlyAWritingMethodJoinsByItsGoroutine(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		for n, method := range []string{"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "PURGE"} {
			a.serve(method, func(w http.ResponseWriter, r *http.Request) {
				_, err := core.Step(r.Context(), "step", func(context.Context, string) (int, error) {
					return 0, errors.Join(insert(none, a.db, 10+n), errDeclined)
				})
				testdb.Names(t, err, errDeclined.Error())
				testdb.Names(t, a.do(r.Context(), "in "+method, func(context.Context) error {
					return errors.Join(insert(none, a.db, 20+n), errDeclined)
				}), errDeclined.Error())
				a.insert(none, a.db, n)
				w.WriteHeader(http.StatusInternalServerError)
			})
		}
		a.has(0, 1, 2, 10, 11, 12)
	})
}

func TestTheInnermostWorkOnAGoroutineWins(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		job := core.NewJob(a.engine, "job", func(_ context.Context, n int) (int, error) {
			if err := insert(none, a.db, n); err != nil || n > 0 {
				return n, err
			}
			return n, errDeclined
		})
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			var ended context.Context
			_, err := core.Step(ctx, "step", func(ctx context.Context, _ string) (int, error) {
				ended = ctx
				core.AfterCommit(none, func(context.Context) { a.sees(none, a.db, 1); a.insert(none, a.db, 2) })
				return 0, insert(none, a.db, 1)
			})
			testdb.Must(t, err)
			testdb.Must(t, a.do(none, "kept", func(context.Context) error { return insert(none, a.db, 3) }))
			notAtomic := a.with(func(c *core.Config) { c.Atomic = false })
			testdb.Must(t, notAtomic.do(ctx, "not atomic", func(context.Context) error { return insert(none, a.db, 4) }))
			a.insert(none, a.db, -1)
			a.insert(ended, a.db, -2)
		})
		for _, n := range []int{5, -3} {
			a.answer(http.StatusInternalServerError, func(ctx context.Context) { _, _ = job.Run(ctx, n) })
		}
		a.has(1, 2, 3, 4, 5)
	})
}

func TestAGoroutineLeavesItsWorkHoweverThatEnds(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		var worker sync.WaitGroup
		for n, end := range []func(){func() {}, func() { panic(errDeclined) }, runtime.Goexit} {
			worker.Go(func() {
				defer func() { // as the next request on a router's pooled goroutine would
					_ = recover()
					if err := insert(none, a.db, n); err != nil {
						t.Error(err)
					}
				}()
				a.post("", func(context.Context) int { _ = insert(none, a.db, -1); end(); return http.StatusInternalServerError })
			})
			worker.Wait()
		}
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			func() {
				defer func() { _ = recover() }()
				_ = a.do(ctx, "panics", func(context.Context) error { panic(errDeclined) })
			}()
			a.insert(none, a.db, -2) // It is the request's again.
		})
		a.has(0, 1, 2)
	})
}

func TestWhatDoesNotJoinByItsGoroutine(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		a.answer(http.StatusInternalServerError, func(context.Context) {
			a.insert(core.Outside(none), a.db, 1)
			a.insert(none, a.store.DB(), 2)
			elsewhere(func() { a.insert(none, a.db, 3) })
			a.insert(none, a.db, -1)
		})
		a.serve(http.MethodPost, func(w http.ResponseWriter, r *http.Request) {
			testdb.Must(t, http.NewResponseController(w).Flush())
			a.insert(none, a.db, 4)
			testdb.Names(t, insert(r.Context(), a.db, -2), "core.Outside")
		})
		a.has(1, 2, 3, 4)
	})
}

func TestAfterAHijackAStatementWithNoContextUsesThePool(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		wrote := make(chan error, 1)
		server := httptest.NewServer(idemhttp.New(a.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})(
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				socket, _, err := http.NewResponseController(w).Hijack()
				if err == nil {
					err = errors.Join(insert(none, a.db, 1), socket.Close())
				}
				wrote <- err
			})))
		defer server.Close()
		if response, err := http.Post(server.URL, "", nil); err == nil {
			t.Errorf("got status %d: %v", response.StatusCode, response.Body.Close())
		}
		testdb.Must(t, <-wrote)
		a.has(1)
	})
}

func TestWhatObserveWritesJoinsNoOuterRequest(t *testing.T) {
	inEachApp(t, func(t *testing.T, a app) {
		observed := a.with(func(c *core.Config) {
			c.Observe = func(ctx context.Context, _ core.Event) { a.insert(ctx, a.db, 1); a.insert(none, a.db, 2) }
		})
		a.answer(http.StatusInternalServerError, func(ctx context.Context) {
			testdb.Must(t, observed.do(ctx, "inner", func(context.Context) error { return nil }))
		})
		a.has(1, 2)
	})
}

func TestAfterCommitWithNoContextWaitsForTheRequestOfItsGoroutine(t *testing.T) {
	inEachApp(t, func(_ *testing.T, a app) {
		a.joins(func(context.Context) {
			a.insert(none, a.db, 1)
			core.AfterCommit(none, func(context.Context) { a.has(1); a.insert(none, a.db, 2) })
		}, 1, 2)
	})
}

func TestOnSQLiteAWaitForOnesOwnTransactionFailsAtOnceWithNoContextToo(t *testing.T) {
	a := onSQLite(t)
	a.joins(func(context.Context) {
		a.insert(none, a.db, 1)
		testdb.Names(t, insert(none, a.store.DB(), 2), "not through DB()")
		testdb.Names(t, insert(core.Outside(none), a.db, 2), "before the first joined one")
		testdb.Names(t, a.do(none, "inner", func(context.Context) error { return nil }), "before core.Tx")
	}, 1)
}

func TestOnSQLiteALimitOfOneConnectionStarvesNobody(t *testing.T) {
	a := onSQLite(t)
	a.db.SetMaxOpenConns(1)
	var requests sync.WaitGroup
	for request := range 4 {
		requests.Go(func() {
			a.post("", func(ctx context.Context) int {
				for n := range 50 {
					if err := insert(ctx, a.db, 100*request+n); err != nil {
						t.Error(err)
						break
					}
					runtime.Gosched()
				}
				return http.StatusCreated
			})
		})
	}
	requests.Wait()
	a.sees(t.Context(), a.db, 200)
}

package sqltx_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// These tests are of SQLite, where a request that may write reads only after the
// commit of what other requests have written.

// holdWriter starts a request that runs work, and then waits. end gives it its status.
func (a app) holdWriter(work func(context.Context)) (end func(status int)) {
	worked, status, ended := make(chan struct{}), make(chan int), make(chan struct{})
	go func() {
		defer close(ended)
		a.post("", func(ctx context.Context) int { work(ctx); close(worked); return <-status })
	}()
	<-worked
	return func(s int) { status <- s; <-ended }
}

func TestOnlyOneOfFourRequestsUnderAMutexMakesTheFirstAdmin(t *testing.T) {
	a := onSQLite(t)
	var mu sync.Mutex
	var requests sync.WaitGroup
	for n := range 4 {
		requests.Go(func() {
			a.post("", func(ctx context.Context) int {
				mu.Lock()
				admins := 0
				err := a.db.QueryRowContext(ctx, countOrders).Scan(&admins)
				if err == nil && admins == 0 {
					err = insert(ctx, a.db, n)
				}
				mu.Unlock()
				if err != nil {
					t.Error(err)
				}
				time.Sleep(50 * time.Millisecond) // as if to render its answer
				return http.StatusCreated
			})
		})
	}
	requests.Wait()
	a.sees(none, a.db, 1)
}

func TestRequestsThatGuardABalanceWithAMutexNeverOverdrawIt(t *testing.T) {
	const opening = 300
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			a := onSQLite(t)
			testdb.Exec(t, a.db, `CREATE TABLE account (balance integer); INSERT INTO account VALUES ($1)`, opening)
			var mu sync.Mutex
			// withdraw writes the balance that it has worked out, so a stale read loses a withdrawal.
			withdraw := func(ctx context.Context, amount int, inReadOnlyTx bool) (paid bool, err error) {
				mu.Lock()
				defer mu.Unlock()
				var reader core.DBTX = a.db
				if inReadOnlyTx {
					tx, err := a.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
					if err != nil {
						return false, err
					}
					defer tx.Rollback() //nolint:errcheck // It has only read.
					reader = tx
				}
				var balance int
				if err := reader.QueryRowContext(ctx, `SELECT balance FROM account`).Scan(&balance); err != nil || balance < amount {
					return false, err
				}
				_, err = a.db.ExecContext(ctx, `UPDATE account SET balance = $1`, balance-amount)
				return true, err
			}
			var paidOut atomic.Int64
			var clients sync.WaitGroup
			for client := range uint64(8) {
				random := rand.New(rand.NewPCG(seed, client))
				clients.Go(func() {
					for n := range 20 {
						amount, key := 1+random.IntN(6), []string{"", fmt.Sprint(client, "-", n)}[random.IntN(2)]
						status := a.post(key, func(ctx context.Context) int {
							paid, err := withdraw([]context.Context{ctx, none}[random.IntN(2)], amount, random.IntN(4) == 0)
							time.Sleep(time.Duration(random.IntN(3)) * 200 * time.Microsecond)
							switch {
							case err != nil:
								t.Error(err)
							case paid && random.IntN(5) > 0:
								return http.StatusCreated
							}
							return http.StatusPaymentRequired
						})
						if status == http.StatusCreated {
							paidOut.Add(int64(amount))
						}
					}
				})
			}
			clients.Wait()
			if left, paid := testdb.Count(t, a.db, `SELECT balance FROM account`), int(paidOut.Load()); paid == 0 || left != opening-paid {
				t.Errorf("of %d, %d was paid out and %d is left", opening, paid, left)
			}
		})
	}
}

func TestOnlyAReadByWritingWorkWaitsAndNoLongerThanItsContext(t *testing.T) {
	a := onSQLite(t)
	end := a.holdWriter(func(ctx context.Context) { a.sees(ctx, a.begin(ctx, nil), 0) })
	a.answer(http.StatusOK, func(ctx context.Context) { a.sees(ctx, a.db, 0) }) // The other has yet to write.
	end(http.StatusOK)

	end = a.holdWriter(func(ctx context.Context) { a.insert(ctx, a.db, 1) })
	defer end(http.StatusCreated)
	a.sees(none, a.db, 0)
	a.serve(http.MethodGet, func(_ http.ResponseWriter, r *http.Request) { a.sees(r.Context(), a.db, 0) })
	a.answer(http.StatusOK, func(ctx context.Context) {
		a.sees(core.Outside(ctx), a.db, 0)
		a.sees(ctx, a.store.DB(), 0)
		brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		testdb.Names(t, a.db.QueryRowContext(brief, countOrders).Scan(new(int)), "deadline")
	})
}

func TestAReadWaitsNoLongerThanTheOthersTxTimeout(t *testing.T) {
	a := onSQLite(t)
	end := a.with(func(c *core.Config) { c.TxTimeout = 300 * time.Millisecond }).
		holdWriter(func(ctx context.Context) { _ = insert(ctx, a.db, 1) })
	defer end(http.StatusCreated)
	a.answer(http.StatusOK, func(context.Context) { a.sees(none, a.db, 0) })
}

func TestAReadNeverWaitsForACommitThatWaitsForIt(t *testing.T) {
	a := onSQLite(t)
	a.answer(http.StatusCreated, func(request context.Context) {
		_, err := core.Step(request, "step", func(ctx context.Context, _ string) (int, error) {
			a.insert(ctx, a.db, -1)
			a.sees(request, a.db, 0)
			return 0, nil
		})
		testdb.Must(t, err)
	})
	// A request that reads and writes side by side may join the commit that its read waits for.
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for n := range 25 {
				status := a.post("", func(ctx context.Context) int {
					var read errgroup.Group
					read.Go(func() error { return a.db.QueryRowContext(ctx, countOrders).Scan(new(int)) })
					if err := errors.Join(insert(ctx, a.db, 100*client+n), read.Wait()); err != nil {
						t.Error(err)
					}
					return http.StatusCreated
				})
				if status != http.StatusCreated {
					t.Errorf("got status %d", status)
					return
				}
			}
		})
	}
	clients.Wait()
}

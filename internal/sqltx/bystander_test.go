package sqltx_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// SQLite drops the whole of a shared commit if a write in it is interrupted.
func TestOnSQLiteAContextThatEndsInMidStatementFailsNoOtherRequest(t *testing.T) {
	endings := map[string]func(time.Duration) (context.Context, context.CancelFunc){
		"deadline": func(d time.Duration) (context.Context, context.CancelFunc) { return context.WithTimeout(none, d) },
		"cancel": func(d time.Duration) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(none)
			time.AfterFunc(d, cancel)
			return ctx, cancel
		},
	}
	for name, endAfter := range endings {
		t.Run(name, func(t *testing.T) {
			a, stop := onSQLite(t), make(chan struct{})
			testdb.Exec(t, a.db, `CREATE TABLE scratch (n integer)`)
			var bystanders sync.WaitGroup
			for b := range 4 {
				bystanders.Go(func() {
					for n := b; ; n += 4 {
						select {
						case <-stop:
							return
						default:
						}
						if got := a.post("", func(ctx context.Context) int { _ = insert(ctx, a.db, n); return http.StatusCreated }); got != http.StatusCreated {
							t.Errorf("a bystander got %d", got)
						}
					}
				})
			}
			random, slow := rand.New(rand.NewPCG(1, 2)), `SELECT max(n) FROM (`+numbersTo(2000)+`)`
			for n := range 120 {
				ctx, cancel := endAfter(time.Duration(random.IntN(4000)) * time.Microsecond)
				query := []string{slow, `INSERT INTO scratch ` + slow + ` RETURNING n`}[n%2]
				_ = a.do(ctx, fmt.Sprint(n), func(ctx context.Context) (err error) {
					var db core.DBTX
					switch n / 2 % 3 {
					case 0:
						db = a.db
					case 1:
						db, err = core.Tx(ctx)
					case 2:
						db, err = a.db.BeginTx(ctx, nil)
					}
					for range 10 {
						if err == nil && n/6%2 == 0 {
							_, err = db.ExecContext(ctx, query)
						} else if err == nil {
							err = db.QueryRowContext(ctx, query).Scan(new(int))
						}
					}
					return err
				})
				cancel()
			}
			close(stop)
			bystanders.Wait()
		})
	}
}

package stock

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
)

const timeout = 20 * time.Millisecond

// Only the first attempt has a timeout, so that a slow machine cannot fail the retry.
func (a *app) isFirst(*http.Request) bool { return a.runs.Load() == 0 }

// writeThenGiveUp inserts a row. Under a deadline it then waits for that, and
// returns with no response.
func (a *app) writeThenGiveUp(w http.ResponseWriter, r *http.Request) {
	a.runs.Add(1)
	// The row is written even if a slow machine has let the deadline pass by now.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	tx, err := core.Tx(ctx)
	if err == nil {
		_, err = tx.ExecContext(ctx, `INSERT INTO orders DEFAULT VALUES`)
	}
	if err != nil {
		a.t.Error(err)
	}
	if _, limited := r.Context().Deadline(); limited {
		<-r.Context().Done()
		return
	}
	w.WriteHeader(http.StatusCreated)
}

func (a *app) chiWithTimeout(outside bool) http.Handler {
	chain := chi.Chain(middleware.Maybe(middleware.Timeout(timeout), a.isFirst),
		idemhttp.New(a.engine, idemhttp.Options{Scope: idemhttp.ByAuthorization}))
	if !outside {
		slices.Reverse(chain)
	}
	r := chi.NewRouter()
	r.With(chain...).Post("/orders", a.writeThenGiveUp)
	return r
}

// ginWithTimeout has what gin's users write in place of chi's Timeout, since gin ships none.
func (a *app) ginWithTimeout(outside bool) http.Handler {
	limit := func(c *gin.Context) {
		if !a.isFirst(c.Request) {
			return
		}
		ctx, cancel := context.WithTimeout(c.Request.Context(), timeout)
		defer cancel()
		c.Request = c.Request.WithContext(ctx)
		if c.Next(); ctx.Err() != nil && !c.Writer.Written() {
			c.AbortWithStatus(http.StatusGatewayTimeout)
		}
	}
	chain := gin.HandlersChain{limit, idemgin.New(a.engine, idemgin.Options{Scope: idemgin.ByAuthorization})}
	if !outside {
		slices.Reverse(chain)
	}
	gin.SetMode(gin.TestMode)
	g := gin.New()
	g.Use(chain...).POST("/orders", gin.WrapF(a.writeThenGiveUp))
	return g
}

func TestAHandlerThatGivesUpAtATimeoutIsNotASuccess(t *testing.T) {
	for name, router := range map[string]func(*app, bool) http.Handler{"chi": (*app).chiWithTimeout, "gin": (*app).ginWithTimeout} {
		for place, outside := range map[string]bool{"outside": true, "inside": false} {
			t.Run(name+"/"+place, func(t *testing.T) {
				a := newApp(t)
				_, err := a.db.Exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY)`)
				must(t, err)
				a.listen(router(a, outside))
				for i, want := range []struct{ status, rows int }{{504, 0}, {201, 1}, {201, 1}} {
					a.post("/orders", "", want.status, i == 2)
					var rows int
					if must(t, a.db.QueryRow(`SELECT count(*) FROM orders`).Scan(&rows)); rows != want.rows {
						t.Fatalf("after attempt %d there are %d rows, want %d", i+1, rows, want.rows)
					}
				}
			})
		}
	}
}

//go:build unix

package crashtest

import (
	"context"
	"crypto/rand"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

// placed is the input of the job that each order queues.
type placed struct{ Order, Receipt string }

// asJobs returns a handler whose checkout is a job. That queues another in the
// order's commit, which writes the order's receipt to a table of its own.
func (s shop) asJobs(engine *core.Engine) http.Handler {
	send := core.NewJob(engine, "receipt", func(ctx context.Context, p placed) (struct{}, error) {
		return struct{}{}, s.insert(ctx, receipts, p.Order, p.Receipt)
	})
	checkout := core.NewJob(engine, "checkout", func(ctx context.Context, order string) (string, error) {
		earlier, err := s.reserveAndCharge(ctx, order)
		if err != nil {
			return "", err
		}
		receipt := rand.Text() + earlier
		if err := s.insert(ctx, orders, order, receipt); err != nil {
			return "", err
		}
		return receipt, send.Queue(ctx, placed{order, receipt})
	})
	if !s.WithoutFinish {
		go func() { must(engine.Finish(context.Background())) }()
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		receipt, err := checkout.Run(r.Context(), r.FormValue("order"))
		respond(w, receipt, err)
	})
}

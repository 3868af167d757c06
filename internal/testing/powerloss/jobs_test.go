//go:build linux && (amd64 || arm64)

package powerloss

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
)

// letter is the input of the job that mails an order's receipt.
type letter struct{ Key, Receipt string }

// asksToFail marks the context of a request that has failHeader. Finish's attempts lack it.
type asksToFail struct{}

// addJobs gives the app a checkout that is a job, and the job that orders queue.
func (a *app) addJobs(engine *core.Engine) {
	a.finish = engine.Finish
	a.mail = core.NewJob(engine, "mail", func(ctx context.Context, l letter) (struct{}, error) {
		sent, err := core.Step(ctx, "send", func(_ context.Context, downstream string) (string, error) {
			a.tell(note{mailed, l.Key, l.Receipt + " " + downstream})
			return l.Receipt + " " + downstream, nil
		})
		if err != nil {
			return struct{}{}, err
		}
		return struct{}{}, a.insert(ctx, "mails", l.Key, sent)
	})
	a.checkout = core.NewJob(engine, "checkout", func(ctx context.Context, key string) (answer string, err error) {
		seen, err := a.runSteps(ctx, key)
		if err != nil {
			return "", err
		}
		if ctx.Value(asksToFail{}) != nil {
			return "", errAsAsked
		}
		receipt := rand.Text()
		return receipt + " " + seen, a.orderAndQueue(ctx, key, receipt)
	})
}

func (a *app) orderAndQueue(ctx context.Context, key, receipt string) error {
	if err := a.insert(ctx, "orders", key, receipt); err != nil {
		return err
	}
	return a.mail.Queue(ctx, letter{key, receipt})
}

// finishJobs runs Finish on an image until no job is owed.
func (a *app) finishJobs() (err error) {
	// The waits between attempts would have passed during the reboot.
	if _, err := a.DB().Exec(`UPDATE idemkit_records SET due = 1 WHERE due IS NOT NULL`); err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	finished := make(chan error)
	go func() { finished <- a.finish(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-finished)
	}()
	for ; ; time.Sleep(time.Millisecond) {
		var owed int
		if err := a.DB().QueryRow(`SELECT count(*) FROM idemkit_records WHERE state IN ('owed', 'parked')`).Scan(&owed); err != nil || owed == 0 {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("%w: Finish leaves %d owed", errJobLost, owed)
		}
	}
}

// checkJobs finishes the jobs of an image. A key of which anything was seen, or
// is left, must then have one order, the one mail of that order, and what its steps reserved.
func (a *app) checkJobs(notes []note) error {
	if err := a.finishJobs(); err != nil {
		return err
	}
	orders, ordersErr := receipts(a.DB(), "orders")
	reservations, reservationsErr := receipts(a.DB(), "reservations")
	mails, mailsErr := receipts(a.DB(), "mails")
	if err := errors.Join(ordersErr, reservationsErr, mailsErr); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	for _, n := range notes {
		r, ordered, reserved, sent := routeOf(n.Key), orders[n.Key], reservations[n.Key], mails[n.Key]
		rows := slices.Concat(ordered, reserved, sent)
		if !r.queuesMail() || n.Kind == arrived && len(rows) == 0 {
			continue
		}
		isWhole := len(ordered) == 1 && len(sent) == 1 && strings.HasPrefix(sent[0], ordered[0]) && (r != jobCheckout || len(reserved) == 1)
		if !isWhole || n.Kind == mailed && sent[0] != n.Value {
			return fmt.Errorf("%w: %s had %q, and now has %q", errJobLost, n.Key, n.Value, rows)
		}
	}
	return nil
}

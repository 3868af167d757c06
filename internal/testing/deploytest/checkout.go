package deploytest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/idemkit/idemkit/core"
)

// Change is how one build of the shop differs from the base.
type Change string

const (
	base         Change = "base"
	renamedStep  Change = "renamed-step"
	renamedJob   Change = "renamed-job"
	newFirstStep Change = "new-first-step"
	newLastStep  Change = "new-last-step"
	renamedField Change = "renamed-field"
	plainSteps   Change = "plain-steps"
	// plainRenamedStep is a second build with no job, since only such a pair can park a key.
	plainRenamedStep Change = "plain-renamed-step"
)

const checkoutJob = "checkout"

// cart is the job's input.
type cart struct {
	Order string
	Cents int
}

// renamedCart and cart lose the price if one is decoded from the JSON of the other.
type renamedCart struct {
	Order  string
	Amount int
}

type shop struct {
	change   Change
	db       *sql.DB
	provider string
}

// handler answers 201 with the payment of the order, which is named by the request's key.
func (s shop) handler(engine *core.Engine) http.HandlerFunc {
	checkout := s.checkout(engine)
	return func(w http.ResponseWriter, r *http.Request) {
		cents, err := strconv.Atoi(r.FormValue("cents"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		switch payment, err := checkout(r.Context(), cart{core.Key(r.Context()), cents}); {
		case errors.Is(err, core.ErrOutcomeUnknown):
			http.Error(w, "idempotency_outcome_unknown", http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, payment)
		}
	}
}

func (s shop) checkout(engine *core.Engine) func(context.Context, cart) (string, error) {
	switch s.change {
	case plainSteps, plainRenamedStep:
		return s.buy
	case renamedJob:
		return core.NewJob(engine, "purchase", s.buy).Run
	case renamedField:
		job := core.NewJob(engine, checkoutJob, func(ctx context.Context, c renamedCart) (string, error) {
			return s.buy(ctx, cart{c.Order, c.Amount})
		})
		return func(ctx context.Context, c cart) (string, error) { return job.Run(ctx, renamedCart{c.Order, c.Cents}) }
	default:
		return core.NewJob(engine, checkoutJob, s.buy).Run
	}
}

func (s shop) buy(ctx context.Context, c cart) (payment string, err error) {
	if s.change == newFirstStep {
		if err := s.note(ctx, "screen", c); err != nil {
			return "", err
		}
	}
	if err := s.note(ctx, "reserve", c); err != nil {
		return "", err
	}
	name := "charge"
	if s.change == renamedStep || s.change == plainRenamedStep {
		name = "pay"
	}
	payment, err = core.Step(ctx, name, func(ctx context.Context, key string) (string, error) { return s.charge(ctx, key, c) })
	if err != nil {
		return "", err
	}
	if s.change == newLastStep {
		if err := s.note(ctx, "reward", c); err != nil {
			return "", err
		}
	}
	_, err = s.db.ExecContext(ctx, `INSERT INTO orders VALUES ($1, $2, $3)`, c.Order, payment, c.Cents)
	return payment, err
}

// note is a step that writes a row.
func (s shop) note(ctx context.Context, step string, c cart) error {
	_, err := core.Step(ctx, step, func(ctx context.Context, _ string) (bool, error) {
		_, err := s.db.ExecContext(ctx, `INSERT INTO notes VALUES ($1, $2)`, c.Order, step)
		return true, err
	})
	return err
}

var providerClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func (s shop) charge(ctx context.Context, key string, c cart) (payment string, err error) {
	query := url.Values{"order": {c.Order}, "cents": {strconv.Itoa(c.Cents)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.provider+"?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := providerClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the provider answered %s", response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

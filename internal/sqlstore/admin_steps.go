package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/payload"
)

// storedStep is a row of idemkit_steps: a finished step, or its record's seed.
type storedStep struct {
	name     string
	finished int64
	payload  []byte
}

// withSteps returns a record and its rows of idemkit_steps, oldest first.
func (a Admin) withSteps(ctx context.Context, id core.ID) (f found, steps []storedStep, err error) {
	v, err := a.view(ctx)
	if err == nil {
		f, err = v.one(ctx, id)
	}
	if err != nil || !f.hasStepRows() {
		return f, nil, err
	}
	digest := DigestOf(id)
	err = a.scan(ctx, func(rows *sql.Rows) error {
		var s storedStep
		err := rows.Scan(&s.name, &s.finished, &s.payload)
		steps = append(steps, s)
		return err
	}, `SELECT name, finished, payload FROM idemkit_steps
		WHERE record = (SELECT `+a.StepsReferTo+` FROM idemkit_records WHERE digest = $1)`, digest[:])
	// The database would sort with the payloads, and might put them in a temporary file.
	slices.SortFunc(steps, func(x, y storedStep) int {
		return cmp.Or(cmp.Compare(x.finished, y.finished), cmp.Compare(x.name, y.name))
	})
	return f, steps, err
}

func seedAmong(steps []storedStep, id core.ID) (payload.StepSeed, error) {
	for _, s := range steps {
		if s.name != payload.SeedName {
			continue
		}
		seed, err := decodeSeed(s.payload, id)
		if err != nil {
			return seed, fmt.Errorf("idemkit: the seed of this key's downstream keys: %w", err)
		}
		return seed, nil
	}
	return payload.StepSeed{}, core.ErrNoSteps
}

func decodeSeed(stored []byte, id core.ID) (payload.StepSeed, error) {
	opening, err := payload.DecodeOpening(stored, payload.Place{Scope: id.Scope, Key: id.Key})
	return opening.Seed, err
}

// Steps implements [core.Admin].
func (a Admin) Steps(ctx context.Context, id core.ID) (entries []core.StepEntry, err error) {
	_, steps, err := a.withSteps(ctx, id)
	if err != nil {
		return nil, err
	}
	seed, seedErr := seedAmong(steps, id)
	for _, s := range steps {
		if s.name == payload.SeedName {
			continue
		}
		e := core.StepEntry{Name: s.name, Finished: time.UnixMicro(s.finished), ResultBytes: len(s.payload), Damaged: true}
		if kind, _, err := payload.Decode(s.payload, []byte(payload.JobKey(s.name, id.Key))); err == nil {
			e.IsJob, e.Sealed, e.Damaged = true, kind == payload.Sealed, false
		} else if seedErr == nil {
			kind, content, _ := payload.Decode(s.payload, seed.StepBinding(s.name))
			e.Key, e.Sealed, e.Damaged = seed.Key(s.name), kind == payload.Sealed, kind != payload.Sealed && kind != payload.Step
			if kind == payload.Step && id.Job() != "" {
				e.Result = string(content)
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// StepKey implements [core.Admin].
func (a Admin) StepKey(ctx context.Context, id core.ID, name string) (string, error) {
	_, steps, err := a.withSteps(ctx, id)
	if err != nil {
		return "", err
	}
	seed, err := seedAmong(steps, id)
	if err != nil {
		return "", err
	}
	return seed.Key(name), nil
}

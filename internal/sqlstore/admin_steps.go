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

// storedStep is a row of idemkit_steps: a finished step, a note of a job, an entry
// of the record's journal, or its seed.
type storedStep struct {
	name     string
	finished int64
	payload  []byte
}

// loadSteps returns the rows that records have in idemkit_steps, oldest first. content
// returns an expression for the payload. A seed keeps its input only with inputs set.
func (a Admin) loadSteps(ctx context.Context, records []record, inputs bool, content func(*params) string) (map[Digest][]storedStep, error) {
	records = slices.DeleteFunc(slices.Clone(records), func(r record) bool { return !r.HasSteps })
	steps := map[Digest][]storedStep{}
	if len(records) == 0 {
		return steps, nil
	}
	var p params
	text := `SELECT digest, name, finished, ` + content(&p) + `
		FROM idemkit_records JOIN idemkit_steps ON record = ` + a.StepsReferTo + ` WHERE ` + p.among(records)
	err := a.scanByIndex(ctx, func(rows *sql.Rows) error {
		var s storedStep
		var digest []byte
		if err := rows.Scan(&digest, &s.name, &s.finished, &s.payload); err != nil {
			return err
		}
		if s.name == payload.SeedName && !inputs {
			id := records[slices.IndexFunc(records, func(r record) bool { return r.digest == Digest(digest) })].id
			if short := ShortSeed(id, s.payload); short != nil {
				s.payload = short
			}
		}
		steps[Digest(digest)] = append(steps[Digest(digest)], s)
		return nil
	}, text, p...)
	// The database would sort with the payloads, and might put them in a temporary file.
	for _, ofOne := range steps {
		slices.SortFunc(ofOne, func(x, y storedStep) int {
			return cmp.Or(cmp.Compare(x.finished, y.finished), cmp.Compare(x.name, y.name))
		})
	}
	return steps, err
}

// outlines is loadSteps without the results of steps or the inputs of jobs.
func (a Admin) outlines(ctx context.Context, records []record) (map[Digest][]storedStep, error) {
	return a.loadSteps(ctx, records, false, func(p *params) string {
		return `CASE WHEN ` + isJournal(p) + ` THEN payload WHEN length(name) = 0 THEN coalesce((SELECT short.payload FROM idemkit_steps AS short
			WHERE short.record = idemkit_steps.record AND short.name = ` + p.add([]byte(ShortSeedName)) + `), payload) END`
	})
}

// stepsOf returns all that one record has in idemkit_steps.
func (a Admin) stepsOf(ctx context.Context, r record) ([]storedStep, error) {
	steps, err := a.loadSteps(ctx, []record{r}, true, func(*params) string { return `payload` })
	return steps[r.digest], err
}

// loadSeed returns a record's seed as it was saved, or nil.
func (a Admin) loadSeed(ctx context.Context, r record) ([]byte, error) {
	steps, err := a.loadSteps(ctx, []record{r}, true, func(*params) string { return `CASE WHEN length(name) = 0 THEN payload END` })
	return payloadOf(steps[r.digest], payload.SeedName), err
}

func payloadOf(steps []storedStep, name string) []byte {
	if i := slices.IndexFunc(steps, func(s storedStep) bool { return s.name == name }); i >= 0 {
		return steps[i].payload
	}
	return nil
}

// isJobNote reports whether s, among the steps of id, is a note that id ran a job.
func (s storedStep) isJobNote(id core.ID) bool {
	_, _, err := payload.Decode(s.payload, []byte(payload.JobKey(s.name, id.Key)))
	return err == nil
}

// describeSteps returns the steps and jobs that a record has begun, in that order.
// Those that its journal lacks come last, oldest first.
func describeSteps(id core.ID, stored []storedStep) (steps []core.StepEntry) {
	byName := make(map[string][]byte, len(stored))
	for _, s := range stored {
		byName[s.name] = s.payload
	}
	// A damaged journal is read as far as it goes.
	journal, _ := payload.ReadJournal(placeOf(id), func(name string) ([]byte, error) { return byName[name], nil })
	index := map[string]int{}
	stepNamed := func(name string) *core.StepEntry {
		if _, ok := index[name]; !ok {
			index[name], steps = len(steps), append(steps, core.StepEntry{Name: name})
		}
		return &steps[index[name]]
	}
	for _, entry := range journal.Entries {
		if _, met := index[entry.Name]; !met && entry.Event != payload.Excused {
			e := stepNamed(entry.Name)
			e.Began, e.Build, e.IsJob = entry.At, entry.Build, entry.Event == payload.RanJob
		}
	}
	for _, s := range stored {
		if s.name == payload.SeedName || payload.IsEntryName(s.name) {
			continue
		}
		e := stepNamed(s.name)
		e.Finished, e.ResultBytes, e.IsJob, e.Damaged = time.UnixMicro(s.finished), len(s.payload), s.isJobNote(id), true
		if e.IsJob {
			e.Sealed, e.Damaged = payload.Kind(s.payload[0]) == payload.Sealed, false
		} else if journal.Opening != nil {
			kind, content, _ := payload.Decode(s.payload, journal.Opening.Seed.StepBinding(s.name))
			e.Sealed, e.Damaged = kind == payload.Sealed, kind != payload.Sealed && kind != payload.Step
			if kind == payload.Step && id.Job() != "" {
				e.Result = string(content)
			}
		}
	}
	for i, e := range steps {
		if !e.IsJob && journal.Opening != nil {
			steps[i].Key = journal.Opening.Seed.Key(e.Name)
		}
	}
	return steps
}

// AllSteps implements [core.Admin].
func (a Admin) AllSteps(ctx context.Context, id core.ID) ([]core.StepEntry, error) {
	_, r, err := a.one(ctx, id)
	if err != nil {
		return nil, err
	}
	stored, err := a.stepsOf(ctx, r)
	if err != nil {
		return nil, err
	}
	return describeSteps(id, stored), nil
}

// Steps implements [core.Admin].
func (a Admin) Steps(ctx context.Context, id core.ID) ([]core.StepEntry, error) {
	steps, err := a.AllSteps(ctx, id)
	steps = slices.DeleteFunc(steps, func(e core.StepEntry) bool { return e.Finished.IsZero() })
	slices.SortStableFunc(steps, func(x, y core.StepEntry) int { return x.Finished.Compare(y.Finished) })
	return steps, err
}

// StepKey implements [core.Admin].
func (a Admin) StepKey(ctx context.Context, id core.ID, name string) (string, error) {
	_, r, err := a.one(ctx, id)
	if err != nil {
		return "", err
	}
	seed, err := a.loadSeed(ctx, r)
	if err != nil || seed == nil {
		return "", cmp.Or(err, core.ErrNoSteps)
	}
	opening, err := payload.DecodeOpening(seed, placeOf(id))
	if err != nil {
		return "", fmt.Errorf("idemkit: the seed of this key's downstream keys: %w", err)
	}
	return opening.Seed.Key(name), nil
}

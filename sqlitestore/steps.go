package sqlitestore

import (
	"cmp"
	"context"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

const (
	insertStep = `INSERT OR IGNORE INTO idemkit_steps (record, name, finished, payload)
		SELECT id, ?, ?, ? FROM idemkit_records` + whileOwned
	selectStep = `SELECT (SELECT payload FROM idemkit_steps WHERE record = id AND name = ?) FROM idemkit_records` + whileOwned
)

// SaveStep implements [core.StepStore].
func (s *Store) SaveStep(_ context.Context, c core.Claim, name string, payload []byte) error {
	write := groupcommit.NewWrite(groupcommit.SaveStep, c, payload)
	write.Name = name
	return s.commit(write).Err
}

// LoadStep implements [core.StepStore]. It does not wait for the writer.
func (s *Store) LoadStep(_ context.Context, c core.Claim, name string) ([]byte, error) {
	lookup := groupcommit.NewWrite(groupcommit.LoadStep, c, nil)
	lookup.Name = name
	result := s.lookups.Do(lookup)
	return result.Record.Response, result.Err
}

func (r *reader) loadStep(lookup *groupcommit.Write) groupcommit.Result {
	v, err := r.first(1, selectStep, []byte(lookup.Name), lookup.Digest[:], lookup.Claim.Owner)
	if v == nil {
		return groupcommit.Result{Err: cmp.Or(err, core.ErrClaimLost)}
	}
	payload, _ := v[0].([]byte)
	if v[0] != nil && len(payload) == 0 {
		return groupcommit.Result{Err: errDamaged}
	}
	// The process that saved the step may have died before its sync.
	return groupcommit.Result{Record: core.Record{Response: payload}, NeedsSync: payload != nil}
}

// saveStep is [writer.apply] for the kinds SaveStep and CommitStep.
func (w *writer) saveStep(write *groupcommit.Write, now int64) (result groupcommit.Result, err error) {
	digest, owner := write.Digest[:], write.Claim.Owner
	result.NeedsSync = true
	inserted, err := w.exec(insertStep, []byte(write.Name), now, write.Response, digest, owner)
	if inserted > 0 || err != nil {
		return result, err
	}
	row, _, err := w.find(digest, w.process)
	switch {
	case row.Owner != owner || row.LeaseEnds == 0:
		result.Err = core.ErrClaimLost
	case write.Kind == groupcommit.CommitStep:
		result.Err = groupcommit.ErrStepTaken
	}
	return result, err
}

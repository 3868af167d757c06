package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

const (
	insertStep = `INSERT OR IGNORE INTO idemkit_steps (record, name, finished, payload)
		SELECT id, ?, ?, ? FROM idemkit_records` + whileOwned
	selectStep = `SELECT (SELECT payload FROM idemkit_steps WHERE record = id AND name = ?) FROM idemkit_records` + whileOwned
)

// SaveStep implements [core.StepStore].
func (s *Store) SaveStep(_ context.Context, c core.Claim, name string, payload []byte) error {
	write := sqlstore.NewWrite(sqlstore.SaveStep, c, payload)
	write.Name = name
	return s.durable.do(write).Err
}

// LoadStep implements [core.StepStore]. It does not wait for the writer.
func (s *Store) LoadStep(_ context.Context, c core.Claim, name string) (payload []byte, err error) {
	digest := sqlstore.DigestOf(c.ID)
	switch err := s.stepLookup.QueryRow([]byte(name), digest[:], c.Owner).Scan(&payload); {
	case s.turns.closed.Load():
		return nil, core.ErrClosed
	case errors.Is(err, sql.ErrNoRows):
		return nil, core.ErrClaimLost
	case err != nil:
		return nil, fmt.Errorf("sqlitestore: %w", err)
	case payload == nil:
		return nil, nil
	}
	// The process that saved the step may have died before its sync.
	if err := s.wal.sync(); err != nil {
		return nil, err
	}
	return payload, nil
}

// saveStep is [writer.apply] for the kinds SaveStep and CommitStep.
func (w *writer) saveStep(write *sqlstore.Write, now int64) (result sqlstore.Result, err error) {
	digest, owner := write.Digest[:], write.Claim.Owner
	inserted, err := w.exec(insertStep, []byte(write.Name), now, write.Response, digest, owner)
	if inserted > 0 || err != nil {
		return result, err
	}
	row, _, err := w.find(digest)
	switch {
	case row.Owner != owner || row.State(now) == core.Done:
		result.Err = core.ErrClaimLost
	case write.Kind == sqlstore.CommitStep:
		result.Err = sqlstore.ErrStepTaken
	}
	return result, err
}

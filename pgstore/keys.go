package pgstore

import (
	"context"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
)

// LookUp implements [core.KeyStore]. It goes through the writer, as LoadStep does.
func (s *Store) LookUp(ctx context.Context, id core.ID) (core.Snapshot, error) {
	if err := s.checkReachable(ctx); err != nil {
		return core.Snapshot{}, err
	}
	result := s.do(lockWait, groupcommit.NewWrite(groupcommit.LookUp, core.Claim{ID: id}, nil))
	if result.Err != nil {
		return core.Snapshot{}, result.Err
	}
	return result.Reading.Snapshot(id, s.salt), nil
}

// Withdraw implements [core.KeyStore].
func (s *Store) Withdraw(ctx context.Context, c core.Claim) error {
	if err := s.checkReachable(ctx); err != nil {
		return err
	}
	return s.do(lockWait, groupcommit.NewWrite(groupcommit.Withdraw, c, nil)).Err
}

// ParkKey implements [core.KeyStore].
func (s *Store) ParkKey(_ context.Context, c core.Claim, reason string) error {
	return s.do(lockWait, groupcommit.NewWrite(groupcommit.ParkKey, c, []byte(reason))).Err
}

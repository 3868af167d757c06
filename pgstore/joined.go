package pgstore

import "database/sql"

// joinedPool is what stands behind [Store.JoinedDB].
type joinedPool struct{ db *sql.DB }

// newJoinedPool is the last thing that [New] sets up before its goroutines start.
func newJoinedPool(s *Store, _ Options) *joinedPool { return &joinedPool{s.db} }

// close may be called more than once.
func (*joinedPool) close() error { return nil }

// JoinedDB returns the pool for an existing data layer.
func (s *Store) JoinedDB() *sql.DB { return s.joined.db }

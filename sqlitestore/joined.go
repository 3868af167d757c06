package sqlitestore

import "database/sql"

// JoinedDB returns a pool on the same file, for the app's data layer.
func (s *Store) JoinedDB() *sql.DB { return s.joined }

// openJoined returns the pool of [Store.JoinedDB], which the store closes. The
// rest of the store does not exist yet, but will before the first statement.
func (s *Store) openJoined(c connector, _ Options) *sql.DB { return sql.OpenDB(c) }

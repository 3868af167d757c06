package testdb

import (
	"testing"

	"github.com/idemkit/idemkit/core"
)

// FollowsLease reports whether a dead process holds its keys until their lease
// ends. It does on PostgreSQL, and on SQLite where the system lacks Linux's locks.
func (d Database) FollowsLease(t testing.TB) bool {
	t.Helper()
	if d.IsPostgres() {
		return true
	}
	scratch := SQLite(t)
	gone, err := scratch.Connect()
	Must(t, err)
	Expect(t, gone, NewClaim("key"), core.Claimed)
	Must(t, gone.Close())
	found, err := scratch.Open(t).Claim(t.Context(), NewClaim("key"))
	Must(t, err)
	return found.State == core.Running
}

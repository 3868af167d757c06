package sqlitestore_test

import (
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/storetest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestTheStoreKeepsItsContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) core.Store { return testdb.SQLite(t).Open(t) })
}

package pgstore_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/storetest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestTheStoreKeepsItsContract(t *testing.T) {
	t.Parallel()
	db := testdb.Postgres(t)
	first := db.Open(t)
	var schemas atomic.Int32
	storetest.Run(t, func(t *testing.T) core.Store {
		schema := fmt.Sprint("check", schemas.Add(1)) // much quicker to make than a database
		testdb.Exec(t, first.DB(), `CREATE SCHEMA `+schema)
		return (db + testdb.Database("&search_path="+schema)).Open(t)
	})
}

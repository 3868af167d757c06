//go:build unix

package crashtest

import (
	"context"
	"fmt"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestMain(m *testing.M) {
	if r, _ := ownRole(); r.Seed != 0 {
		store := r.open()
		fmt.Println("ready")
		race(store, r.Seed)
		return
	}
	Main(m, func(testdb.Database, testdb.Store) (Insert, error) { return insertThroughTx, nil })
}

func insertThroughTx(ctx context.Context, table, key, receipt string) error {
	tx, err := core.Tx(ctx)
	if err != nil {
		return err
	}
	return insertThrough(tx)(ctx, table, key, receipt)
}

package memstore_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/storetest"
)

func TestKeepsTheStoreContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) core.Store { return memstore.New() })
}

// An engine makes these calls for a request and its two retries.
func Example() {
	ctx, store := context.Background(), memstore.New()
	id := core.ID{Scope: core.HashScope("account 7"), Key: "order-1"}
	bid := func(owner int64) core.Claim {
		c := core.Claim{ID: id, Owner: owner, Lease: time.Minute, Retention: time.Hour}
		record, err := store.Claim(ctx, c)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %q\n", record.State, record.Response)
		return c
	}

	first := bid(1)
	bid(2)
	if err := store.Save(ctx, first, []byte("created")); err != nil {
		log.Fatal(err)
	}
	bid(3)
	// Output:
	// claimed ""
	// running ""
	// done "created"
}

var _ core.KeyStore = (*memstore.Store)(nil)

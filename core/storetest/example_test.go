package storetest_test

import (
	"regexp"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
	"github.com/idemkit/idemkit/core/storetest"
)

func ExampleRun() {
	// In your package this is func TestStore(t *testing.T).
	testStore := func(t *testing.T) {
		storetest.Run(t, func(*testing.T) core.Store {
			return memstore.New() // give a store's Close to t.Cleanup
		})
	}
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "TestStore", F: testStore}}, nil, nil)
}

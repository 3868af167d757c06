package txctx_test

import (
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/internal/txctx"
)

func TestAtomicModeIsRefusedIfTheGoroutineIDIsWrong(t *testing.T) {
	store, right := testdb.SQLite(t).Open(t), txctx.GoroutineID
	defer func() { txctx.GoroutineID = right }()
	txctx.GoroutineID = func() int64 { return right() / 10 } // a prefix of the right one
	_, err := core.New(core.Config{Store: store, Atomic: true})
	testdb.Names(t, err, "goid@latest")
	_, err = core.New(core.Config{Store: store})
	testdb.Must(t, err)
}

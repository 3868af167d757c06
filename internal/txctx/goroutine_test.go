package txctx_test

import (
	"strings"
	"testing"

	"github.com/idemkit/idemkit/internal/txctx"
)

func TestAWrongGoroutineIDIsCaught(t *testing.T) {
	if err := txctx.CheckGoroutineID(); err != nil {
		t.Fatal(err)
	}
	right := txctx.GoroutineID
	defer func() { txctx.GoroutineID = right }()
	txctx.GoroutineID = func() int64 { return right() / 10 } // a prefix of the right one
	if err := txctx.CheckGoroutineID(); err == nil || !strings.Contains(err.Error(), "goid@latest") {
		t.Errorf("got %v", err)
	}
}

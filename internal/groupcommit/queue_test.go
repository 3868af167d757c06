package groupcommit_test

import (
	"runtime"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/groupcommit"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestAClaimThatWithdrawsDoesNotEndTheWriter(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that it withdraws while Wait yields
	for range 10 {
		reading, read := make(chan struct{}), make(chan struct{})
		queue := groupcommit.NewQueue(func(groupcommit.Write) (groupcommit.Result, bool) {
			close(reading)
			<-read
			return groupcommit.Result{Record: core.Record{State: core.Done}}, true
		})
		go func() {
			queue.Do(groupcommit.NewWrite(groupcommit.Claim, testdb.NewClaim("replayed"), nil))
		}()
		<-reading
		close(read)
		if !queue.Wait() {
			t.Fatal("the writer was told to stop, though the queue is open")
		}
	}
}

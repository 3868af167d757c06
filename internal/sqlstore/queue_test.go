package sqlstore_test

import (
	"runtime"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestAClaimThatWithdrawsDoesNotEndTheWriter(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that it withdraws while Wait yields
	for range 10 {
		reading, read := make(chan struct{}), make(chan struct{})
		queue := sqlstore.NewQueue(func(sqlstore.Write) (sqlstore.Result, bool) {
			close(reading)
			<-read
			return sqlstore.Result{Record: core.Record{State: core.Done}}, true
		})
		go func() {
			queue.Do(sqlstore.NewWrite(sqlstore.Claim, testdb.NewClaim("replayed"), nil))
		}()
		<-reading
		close(read)
		if !queue.Wait() {
			t.Fatal("the writer was told to stop, though the queue is open")
		}
	}
}

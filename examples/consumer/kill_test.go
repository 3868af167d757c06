package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemkit/idemkit/examples/internal/exampleserver"
	"github.com/idemkit/idemkit/internal/testing/exampletest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/sqlitestore"
)

var messages = flag.Int("messages", 600, "how many messages TestKills publishes")

const (
	// asControl holds the broker's URL, in a process that is to run consumeWithoutDo.
	asControl = "CONSUMER_WITHOUT_DO"
	// shortAckWait soon brings back what a killed consumer had taken.
	shortAckWait = 500 * time.Millisecond
)

// consumeWithoutDo is the usual consumer: it inserts a row, and then acks.
func consumeWithoutDo() {
	exampleserver.Main("consumer.db", func(store *sqlitestore.Store) (http.Handler, error) {
		q, err := openQueue(context.Background(), os.Getenv(asControl), shortAckWait)
		if err != nil {
			return nil, err
		}
		if _, err := store.DB().Exec(schema); err != nil {
			return nil, err
		}
		return http.NotFoundHandler(), q.consume(func(message jetstream.Msg) error {
			e, err := parseEvent(message.Data())
			if err == nil {
				_, err = store.DB().Exec(`INSERT INTO ledger (event, cents) VALUES ($1, $2)`, e.ID, e.Cents)
			}
			if err != nil {
				return err
			}
			return message.Ack()
		})
	})
}

// tally is what a run of kills left behind.
type tally struct{ kills, replays, rows, events int }

// consumeUnderKills publishes the messages to a broker that stays up. It then
// starts the consumer and kills it, again and again, until all are acked.
func consumeUnderKills(t *testing.T, control bool) (result tally) {
	if testing.Short() {
		t.Skip("kills a process many times")
	}
	url, q := newBroker(t, shortAckWait)
	for n := range *messages {
		_, err := q.stream.Publish(t.Context(), subject, fmt.Appendf(nil, `{"id":"evt_%d","cents":1}`, n))
		must(t, err)
	}
	unacked := func() int {
		info, err := q.consumer.Info(t.Context())
		must(t, err)
		return int(info.NumPending) + info.NumAckPending
	}
	program := exampletest.Program{Dir: t.TempDir(), Args: []string{"-addr", "127.0.0.1:0", "-nats", url, "-ack-wait", shortAckWait.String()}}
	if control {
		program = exampletest.Program{Dir: program.Dir, Args: program.Args[:2], Env: []string{asControl + "=" + url}}
	}

	random := rand.New(rand.NewPCG(1, 2))
	var app *exampletest.Process
	for left := unacked(); left > 0; left = unacked() {
		app = program.Start(t)
		killAt := max(left-1-random.IntN(50), 0)
		testdb.Eventually(t, "the consumer has made progress", func() bool { return unacked() <= killAt })
		app.Kill()
		result.kills++
		result.replays += bytes.Count(app.Output(), []byte(": replayed"))
	}
	_, err := fmt.Sscan(app.Query(t, "consumer.db", `SELECT count(*) || ' ' || count(DISTINCT event) FROM ledger`), &result.rows, &result.events)
	must(t, err)
	t.Logf("%d messages: %+v", *messages, result)
	if result.events != *messages {
		t.Fatalf("the ledger has %d events, want %d", result.events, *messages)
	}
	return result
}

// Only a kill between a commit and its ack can duplicate a row. A run has many
// such kills, but by chance, so a run that had none is made again.
const runs = 10

func TestKillsLeaveOneRowForEachMessage(t *testing.T) {
	t.Parallel()
	for range runs {
		result := consumeUnderKills(t, false)
		if result.rows != result.events {
			t.Fatalf("%d events have %d rows", result.events, result.rows)
		}
		if result.replays > 0 {
			return
		}
	}
	t.Error("no kill fell between a commit and its ack")
}

func TestKillsDuplicateRowsWithoutDo(t *testing.T) {
	t.Parallel()
	for range runs {
		if result := consumeUnderKills(t, true); result.rows > result.events {
			return
		}
	}
	t.Error("the control left no duplicate, so these kills prove nothing")
}

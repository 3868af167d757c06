package main

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemkit/idemkit/core"
)

// inbox handles one delivery at a time, and sees what the broker is told.
type inbox struct {
	ledger
	queue *queue
}

func newInbox(t *testing.T) inbox {
	_, q := newBroker(t, time.Hour) // so only a nack brings a message back
	return inbox{newLedger(t), q}
}

func (in inbox) publish(t *testing.T, body string) {
	t.Helper()
	_, err := in.queue.stream.Publish(t.Context(), subject, []byte(body))
	must(t, err)
}

// handleNext wants the next delivery's answer to begin with a word of JetStream's protocol.
func (in inbox) handleNext(t *testing.T, want string) {
	t.Helper()
	message, err := in.queue.consumer.Next(jetstream.FetchMaxWait(time.Minute))
	must(t, err)
	answers, err := in.queue.stream.Conn().SubscribeSync(message.Reply())
	must(t, err)
	must(t, handle(t.Context(), in.engine, message))
	answer, err := answers.NextMsg(time.Minute)
	if must(t, err); !strings.HasPrefix(string(answer.Data), want) {
		t.Fatalf("%s was answered %q, want %q", message.Data(), answer.Data, want)
	}
}

func TestADuplicateIsAckedAndAMessageThatCannotWorkIsDropped(t *testing.T) {
	in := newInbox(t)
	for _, c := range []struct{ body, answer string }{
		{`{"id":"a","cents":5}`, "+ACK"},
		{`{"id":"a","cents":5}`, "+ACK"},
		{`{"id":"a","cents":6}`, "+TERM"},
		{`{"cents":6}`, "+TERM"},
		{`{"id":"` + strings.Repeat("k", 256) + `"}`, "+TERM"},
		{`not JSON`, "+TERM"},
	} {
		in.publish(t, c.body)
		in.handleNext(t, c.answer)
	}
	in.want(t, "a:5")
}

const nackWithDelay = `-NAK {"delay"`

func TestAMessageThatIsStillRunningComesBackAndOutlivesTheOtherDelivery(t *testing.T) {
	const body = `{"id":"a","cents":5}`
	in := newInbox(t)
	fail := in.hold(t, core.Call{Scope: "queue", Key: "a", Input: []byte(body)})
	in.publish(t, body)
	in.handleNext(t, nackWithDelay)
	fail()
	in.handleNext(t, "+ACK")
	in.want(t, "a:5")
}

func TestAMessageStaysOnTheQueueWhileTheStoreIsDown(t *testing.T) {
	in := newInbox(t)
	must(t, in.Close())
	in.publish(t, `{"id":"a","cents":5}`)
	in.handleNext(t, nackWithDelay)
}

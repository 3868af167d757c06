package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/idemkit/idemkit/core"
)

// redeliverAfter keeps a message that cannot be handled yet from coming straight back.
const redeliverAfter = time.Second

// handle records a message's event once, and answers the broker. The ack comes
// after the commit, so a crash between the two brings the message back, and
// core.Do then returns the first result.
func handle(ctx context.Context, engine *core.Engine, message jetstream.Msg) error {
	e, err := parseEvent(message.Data())
	if err != nil {
		return giveUp(message, err)
	}
	_, err = core.Do(ctx, engine, core.Call{Scope: "queue", Key: e.ID, Input: message.Data()}, e.record)
	switch {
	case err == nil, errors.Is(err, core.ErrResultGone):
		return message.Ack()
	case errors.Is(err, core.ErrRunning):
		// An ack would lose the event if the delivery that is running then failed.
		return message.NakWithDelay(redeliverAfter)
	case errors.Is(err, core.ErrReused), errors.Is(err, core.ErrOutcomeUnknown):
		return giveUp(message, err)
	default:
		log.Printf("event %q will be delivered again: %q", e.ID, err)
		return message.NakWithDelay(redeliverAfter)
	}
}

// giveUp ends the deliveries of a message that no retry can mend. JetStream
// announces it in an advisory, from which a dead-letter queue can be fed.
func giveUp(message jetstream.Msg, why error) error {
	log.Printf("giving up on a message: %q", why)
	return message.Term()
}

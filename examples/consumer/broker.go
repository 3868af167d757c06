package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"
)

const (
	subject = "events"
	// workers handle messages side by side, which lets their writes share a commit.
	workers = 32
)

// startBroker runs NATS with JetStream in this process, on a free port of loopback.
func startBroker(dir string) (*server.Server, error) {
	// The broker would tell only its own log that it cannot make the folder.
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	broker, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true,
		// By default JetStream confirms a message at once and syncs it up to two minutes
		// later, so a power cut could lose an event whose producer was told 202.
		SyncAlways: true,
	})
	if err != nil {
		return nil, err
	}
	broker.Start()
	if !broker.ReadyForConnections(time.Minute) {
		return nil, errors.New("the embedded broker did not start within a minute")
	}
	return broker, nil
}

// queue is a stream, and the durable consumer that all processes share.
type queue struct {
	stream   jetstream.JetStream
	consumer jetstream.Consumer
}

func openQueue(ctx context.Context, url string, ackWait time.Duration) (*queue, error) {
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return nil, err
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	stream, err := js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{Name: subject, Subjects: []string{subject}, MaxAge: 72 * time.Hour})
	if err != nil {
		return nil, err
	}
	consumer, err := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{
		Durable: "ledger", AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait,
	})
	return &queue{js, consumer}, err
}

// consume passes each delivery to handle, until the connection is closed.
func (q *queue) consume(handle func(jetstream.Msg) error) error {
	var pool errgroup.Group
	pool.SetLimit(workers)
	_, err := q.consumer.Consume(func(message jetstream.Msg) {
		pool.Go(func() error {
			if err := handle(message); err != nil {
				log.Printf("the broker got no answer, and will deliver again: %q", err)
			}
			return nil
		})
	}, jetstream.PullMaxMessages(workers))
	return err
}

// publishRequest stands in for a producer: it puts the request's body on the queue.
// Its 202 means "on disk" only if the broker syncs before it confirms. The embedded
// one does; give a broker of your own "sync_interval: always".
func (q *queue) publishRequest(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if _, err := q.stream.Publish(r.Context(), subject, body); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

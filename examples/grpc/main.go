// Command grpc makes a unary gRPC method safe to retry, with the interceptor in
// interceptor.go. With -order it is a client of that server.
//
//	go run ./examples/grpc
//	go run ./examples/grpc -order tea -key 1    # in another terminal, twice
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	db := flag.String("db", "grpc.db", "the SQLite file")
	addr := flag.String("addr", "127.0.0.1:8080", "where the server listens")
	item := flag.String("order", "", "order this item from the server, and exit")
	key := flag.String("key", "", "the order's idempotency key")
	flag.Parse()
	if *item == "" {
		log.Fatal(serve(*db, *addr))
	}
	if err := order(*addr, *key, *item); err != nil {
		log.Fatal(err)
	}
}

func serve(db, addr string) error {
	store, err := sqlitestore.Open(db, sqlitestore.Options{})
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := store.DB().Exec(schema); err != nil {
		return err
	}
	// With Wait a duplicate gets the first answer, where it would get Aborted.
	engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second})
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(idempotent(engine, pb.TestService_UnaryCall_FullMethodName)))
	pb.RegisterTestServiceServer(server, orders{})
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	log.Printf("listening on %s", listener.Addr())
	return server.Serve(listener)
}

// retries has grpc-go send a call again, with the same metadata and so the same key.
const retries = `{"methodConfig": [{"name": [{"service": "grpc.testing.TestService"}], "retryPolicy": {
	"maxAttempts": 5, "initialBackoff": "0.2s", "maxBackoff": "2s", "backoffMultiplier": 2,
	"retryableStatusCodes": ["UNAVAILABLE", "ABORTED"]}}]}`

func order(addr, key, item string) error {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(retries), grpc.WithDisableServiceConfig())
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer demo", keyHeader, key)
	var header metadata.MD
	response, err := pb.NewTestServiceClient(conn).UnaryCall(ctx, &pb.SimpleRequest{Payload: &pb.Payload{Body: []byte(item)}}, grpc.Header(&header))
	if err != nil {
		return err
	}
	fmt.Printf("%q, replayed: %t\n", response.GetPayload().GetBody(), len(header[replayedHeader]) > 0)
	return nil
}

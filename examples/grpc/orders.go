package main

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/idemkit/idemkit/core"
)

const schema = `CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, item TEXT NOT NULL)`

// orders borrows the test service that grpc-go has already generated, so that
// the example needs no protoc. A payload's body is an item, or a receipt.
type orders struct {
	pb.UnimplementedTestServiceServer
}

// UnaryCall places an order. It knows nothing of keys: its row commits with the response.
func (orders) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	item := string(request.GetPayload().GetBody())
	if item != "tea" && item != "jam" {
		return nil, status.Error(codes.NotFound, "we sell only tea and jam")
	}
	tx, err := core.Tx(ctx)
	if err != nil {
		return nil, err
	}
	var id int64
	if err := tx.QueryRowContext(ctx, `INSERT INTO orders (item) VALUES ($1) RETURNING id`, item).Scan(&id); err != nil {
		return nil, err
	}
	return &pb.SimpleResponse{Payload: &pb.Payload{Body: fmt.Appendf(nil, "order %d: %s", id, item)}}, nil
}

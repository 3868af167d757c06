package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

// service is a real server whose handler writes an order, and then asks after for its error.
type service struct {
	orders
	t      *testing.T
	store  *sqlitestore.Store
	client pb.TestServiceClient
	runs   atomic.Int32
	after  func(run int32) error
}

func (s *service) UnaryCall(ctx context.Context, request *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	response, err := s.orders.UnaryCall(ctx, request)
	return response, cmp.Or(err, s.after(s.runs.Add(1)))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func succeed(int32) error { return nil }

func newService(t *testing.T, after func(run int32) error) *service {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "app.db"), sqlitestore.Options{})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	_, err = store.DB().Exec(schema)
	must(t, err)
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })

	s := &service{t: t, store: store, client: pb.NewTestServiceClient(conn), after: after}
	server := grpc.NewServer(grpc.UnaryInterceptor(idempotent(engine,
		pb.TestService_UnaryCall_FullMethodName, pb.TestService_CacheableUnaryCall_FullMethodName)))
	pb.RegisterTestServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return s
}

var tea = &pb.SimpleRequest{Payload: &pb.Payload{Body: []byte("tea")}}

func (s *service) as(caller, key string) context.Context {
	return metadata.AppendToOutgoingContext(s.t.Context(), "authorization", caller, keyHeader, key)
}

// order wants a code, and returns the whole status.
func (s *service) order(caller, key string, want codes.Code) *status.Status {
	s.t.Helper()
	_, err := s.client.UnaryCall(s.as(caller, key), tea)
	if status.Code(err) != want {
		s.t.Errorf("caller %q with key %.20q got %v, want %v", caller, key, err, want)
	}
	return status.Convert(err)
}

func (s *service) want(runs int32, rows int) {
	s.t.Helper()
	var got int
	must(s.t, s.store.DB().QueryRow(`SELECT count(*) FROM orders`).Scan(&got))
	if s.runs.Load() != runs || got != rows {
		s.t.Errorf("there were %d runs and %d rows, want %d and %d", s.runs.Load(), got, runs, rows)
	}
}

func TestAKeyBelongsToOneCallerAndOneMethod(t *testing.T) {
	s := newService(t, succeed)
	for _, caller := range []string{"ana", "bea", "ana"} {
		s.order(caller, "k", codes.OK)
	}
	if _, err := s.client.CacheableUnaryCall(s.as("ana", "k"), tea); status.Code(err) != codes.InvalidArgument {
		t.Errorf("another method got %v, want InvalidArgument", err)
	}
	s.want(2, 2)
}

// Stored keys hold a hash of these bytes, so no new build may change them.
func TestARequestIsComparedInAFormThatNoBuildChanges(t *testing.T) {
	fields, err := structpb.NewStruct(map[string]any{"b": 1.5, "a": []any{"é", true}})
	must(t, err)
	for want, request := range map[string]proto.Message{
		`{"a":["é",true],"b":1.5}`:                     fields,
		`{"payload":{"body":"dGVh"},"responseSize":2}`: &pb.SimpleRequest{ResponseSize: 2, Payload: tea.Payload},
		`{"rss":"1234567890123456789"}`:                &pb.MemorySize{Rss: 1234567890123456789},
	} {
		call, err := newCall(metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "ana", keyHeader, "k")), "/m", request)
		if string(call.Input) != "/m\n"+want || err != nil {
			t.Errorf("got %q, %v; want %s", call.Input, err, want)
		}
	}
}

func TestOnlyTheListedMethodsNeedACallerAndAKey(t *testing.T) {
	s := newService(t, succeed)
	s.order("", "k", codes.Unauthenticated)
	s.order("ana", "", codes.InvalidArgument)
	s.order("ana", strings.Repeat("k", 256), codes.InvalidArgument)
	s.want(0, 0)
	if _, err := s.client.EmptyCall(t.Context(), &pb.Empty{}); status.Code(err) != codes.Unimplemented {
		t.Errorf("got %v, want the handler's own Unimplemented", err)
	}
}

func TestARefusalRollsBackAndIsReplayedWithItsDetails(t *testing.T) {
	refusal, err := status.New(codes.FailedPrecondition, "no credit").WithDetails(structpb.NewNumberValue(5))
	must(t, err)
	s := newService(t, func(int32) error { return refusal.Err() })
	for range 2 {
		if got := s.order("ana", "k", codes.FailedPrecondition); !proto.Equal(got.Proto(), refusal.Proto()) {
			t.Errorf("got %v, want %v", got.Proto(), refusal.Proto())
		}
	}
	s.want(1, 0)
}

func TestAnyOtherErrorRollsBackAndTheRetryRuns(t *testing.T) {
	for code, fault := range map[codes.Code]error{
		codes.ResourceExhausted: status.Error(codes.ResourceExhausted, "slow down"),
		codes.DeadlineExceeded:  context.DeadlineExceeded,
		codes.Internal:          errors.New("a detail for the log alone"),
	} {
		s := newService(t, func(run int32) error {
			if run == 1 {
				return fault
			}
			return nil
		})
		if got := s.order("ana", "k", code); strings.Contains(got.Message(), "detail") {
			t.Errorf("the client was told %q", got.Message())
		}
		s.order("ana", "k", codes.OK)
		s.want(2, 1)
	}
}

func TestADuplicateOfARunningCallIsAborted(t *testing.T) {
	var s *service
	ready := make(chan struct{})
	s = newService(t, func(int32) error {
		<-ready
		s.order("ana", "k", codes.Aborted)
		return nil
	})
	close(ready)
	s.order("ana", "k", codes.OK)
	s.want(1, 1)
}

func TestAPurgedCallAndAClosedStoreHaveTheirCodes(t *testing.T) {
	s := newService(t, succeed)
	s.order("ana", "k", codes.OK)
	_, err := s.store.Admin().Purge(t.Context(), core.HashScope("ana"))
	must(t, err)
	s.order("ana", "k", codes.AlreadyExists)
	s.want(1, 1)
	must(t, s.store.Close())
	s.order("ana", "new", codes.Unavailable)
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"regexp"
	"slices"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/idemkit/idemkit/core"
)

const (
	keyHeader      = "idempotency-key"
	replayedHeader = "idempotent-replayed"
)

// finalCodes are the handler's refusals that a retry gets again, as it would a
// stored 4xx. After any other error the retry runs the handler.
var finalCodes = []codes.Code{codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.OutOfRange}

// idempotent runs each of these methods once for each caller and key, and lets
// other methods pass. It belongs after authentication in the chain.
func idempotent(engine *core.Engine, methods ...string) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if !slices.Contains(methods, info.FullMethod) {
			return handler(ctx, request)
		}
		call, err := newCall(ctx, info.FullMethod, request.(proto.Message))
		if err != nil {
			return nil, err
		}
		ran := false
		stored, err := core.Do(ctx, engine, call, func(ctx context.Context) ([]byte, error) {
			ran = true
			response, err := handler(ctx, request)
			if err != nil {
				return nil, err
			}
			return pack(response.(proto.Message))
		})
		// A refusal that was returned as a result would commit the handler's writes. So it
		// leaves the first Do as an error, which rolls them back, and a second stores it.
		if refusal := status.Convert(err); slices.Contains(finalCodes, refusal.Code()) {
			stored, err = core.Do(ctx, engine, call, func(context.Context) ([]byte, error) { return pack(refusal.Proto()) })
		}
		if err != nil {
			return nil, toStatus(err)
		}
		if !ran {
			_ = grpc.SetHeader(ctx, metadata.Pairs(replayedHeader, "true")) // fails only if the client has left
		}
		return unpack(stored)
	}
}

var validKey = regexp.MustCompile(`^[!-~]{1,255}$`)

func newCall(ctx context.Context, method string, request proto.Message) (core.Call, error) {
	// A fixed API key will do as a scope. With tokens that expire, use the account's id.
	callers, keys := metadata.ValueFromIncomingContext(ctx, "authorization"), metadata.ValueFromIncomingContext(ctx, keyHeader)
	if len(callers) != 1 || callers[0] == "" {
		return core.Call{}, status.Error(codes.Unauthenticated, "send one authorization header")
	}
	if len(keys) != 1 || !validKey.MatchString(keys[0]) {
		return core.Call{}, status.Error(codes.InvalidArgument, "send one "+keyHeader+" header of 1 to 255 characters, such as a UUID")
	}
	input, err := stableJSON(request)
	if err != nil {
		return core.Call{}, status.Errorf(codes.InvalidArgument, "the request cannot be compared with its retries: %v", err)
	}
	return core.Call{Scope: callers[0], Key: keys[0], Input: append([]byte(method+"\n"), input...)}, nil
}

// stableJSON gives equal messages equal bytes in every build, as core.Do needs of
// an Input. Protobuf's own bytes may change between builds, even with Deterministic,
// and a retry that crossed a deploy would then be refused as a different call.
//
// Fields that this server does not know are left out. A field's name is part of
// the result, so renaming one refuses the retries of calls made before.
func stableJSON(message proto.Message) ([]byte, error) {
	text, err := protojson.MarshalOptions{UseEnumNumbers: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	// protojson varies its spacing on purpose; encoding/json does not, and sorts the
	// members. No digit is lost, because protojson writes 64-bit integers as strings.
	var tree any
	if err := json.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

// pack keeps a message in protobuf's own encoding, with the name of its type.
// core.Do would use encoding/json, which cannot read a oneof back.
func pack(message proto.Message) ([]byte, error) {
	named, err := anypb.New(message)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(named)
}

// unpack returns a stored response, or a stored refusal as an error.
func unpack(stored []byte) (proto.Message, error) {
	var named anypb.Any
	if err := proto.Unmarshal(stored, &named); err != nil {
		return nil, toStatus(err)
	}
	message, err := named.UnmarshalNew()
	if err != nil {
		return nil, toStatus(err)
	}
	if refusal, ok := message.(*spb.Status); ok {
		return nil, status.ErrorProto(refusal)
	}
	return message, nil
}

// toStatus gives an error of core.Do the code that tells a client what to do next.
func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, core.ErrRunning):
		return status.Error(codes.Aborted, "a call with this key is still running: wait, then retry with the same key")
	case errors.Is(err, core.ErrReused):
		return status.Error(codes.InvalidArgument, "this key was used for a different call: repeat that one, or use a new key")
	case errors.Is(err, core.ErrResultGone):
		return status.Error(codes.AlreadyExists, "this call was carried out, but its response is not kept")
	case errors.Is(err, core.ErrOutcomeUnknown):
		return status.Error(codes.FailedPrecondition, "an earlier call with this key may have taken effect: check before you use a new key")
	case errors.Is(err, core.ErrUnavailable):
		log.Printf("store: %q", err)
		return status.Error(codes.Unavailable, "the store is unavailable: retry with the same key")
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err).Err()
	default:
		log.Printf("call: %q", err)
		return status.Error(codes.Internal, "the call failed: retry with the same key")
	}
}

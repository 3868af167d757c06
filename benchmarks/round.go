package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
	"github.com/idemkit/idemkit/benchmarks/internal/proc"
)

// turn is what the harness gives a contender for one round.
type turn struct {
	binary           string
	args             []string
	dir, db, profile string
}

// round is what one turn measured.
type round struct {
	load.Result
	peakMiB, writtenPerKey float64
	swept, diskPerKey      float64
}

// play is one way to spend a turn.
type play func(context.Context, turn) (round, error)

// serve starts the server, lets drive load it, and checks how often its handler ran.
func (t turn) serve(ctx context.Context, drive func(greeting string) (load.Result, error), flags ...string) (r round, err error) {
	args := slices.Concat(t.args, flags, []string{"-db", t.db})
	if t.profile != "" {
		args = append(args, "-cpuprofile", t.profile)
	}
	srv, err := startServer(ctx, t.binary, t.dir, args)
	if err != nil {
		return r, err
	}
	// With more threads the load would spin on the processors that the server needs.
	threads := runtime.GOMAXPROCS(max(1, runtime.NumCPU()/2))
	r.Result, err = drive(srv.greeting)
	runtime.GOMAXPROCS(threads)
	if err != nil {
		srv.kill()
		return r, err
	}
	pid := srv.cmd.Process.Pid
	r.peakMiB, r.writtenPerKey = proc.PeakMiB(pid), proc.BytesWritten(pid)/float64(r.Keys)
	runs, err := srv.stop()
	if err == nil && runs != r.Keys {
		err = fmt.Errorf("the handler ran %d times for %d keys", runs, r.Keys)
	}
	return r, err
}

// steady keeps the server's connections busy.
func steady(plan load.Plan) play {
	return func(ctx context.Context, t turn) (round, error) {
		return t.serve(ctx, func(addr string) (load.Result, error) { return load.Run(ctx, addr, plan) })
	}
}

// streaming has one client ask for one stream after another.
func streaming(plan load.Plan) play {
	return func(ctx context.Context, t turn) (round, error) {
		return t.serve(ctx, func(addr string) (load.Result, error) { return load.Streams(ctx, addr, plan) })
	}
}

// decodeResult is for a server that is its own load.
func decodeResult(greeting string) (result load.Result, err error) {
	err = json.Unmarshal([]byte(greeting), &result)
	return result, err
}

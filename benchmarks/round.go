package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"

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
	peakMiB, writtenPerKey       float64
	swept, diskPerKey, pagesRead float64
	nanoseconds, allocations     float64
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

// inProcess has the server call core.Do by plan, and report the result as its greeting.
func inProcess(plan load.Plan) play {
	return func(ctx context.Context, t turn) (round, error) {
		text, err := json.Marshal(plan)
		if err != nil {
			return round{}, err
		}
		return t.serve(ctx, decodeResult, "-do", string(text))
	}
}

// decodeResult is for a server that is its own load.
func decodeResult(greeting string) (result load.Result, err error) {
	err = json.Unmarshal([]byte(greeting), &result)
	return result, err
}

// atOnce sends one burst. The large part of its bodies is made only now, if extra is set.
func atOnce(burst load.Burst, extra func() []byte) play {
	return func(ctx context.Context, t turn) (round, error) {
		burst := burst
		if extra != nil {
			burst.Extra = extra()
		}
		together := burst.Requests
		if burst.Beside != nil {
			together = 1 // or the small requests would wait for the large ones in the handler
		}
		return t.serve(ctx, func(addr string) (load.Result, error) { return burst.Run(ctx, addr) },
			fmt.Sprint("-together=", together), fmt.Sprint("-padding=", burst.Padding))
	}
}

// micro runs one case of the server's BenchmarkRequest.
func micro(router, kind string, calls int) play {
	return func(ctx context.Context, t turn) (r round, err error) {
		out, err := exec.CommandContext(ctx, t.binary, "-test.run=^$", "-test.cpuprofile="+t.profile,
			fmt.Sprintf("-test.bench=^BenchmarkRequest$/^%s$/^%s$", router, kind), fmt.Sprintf("-test.benchtime=%dx", calls)).CombinedOutput()
		if err == nil {
			var name string
			var bytes int
			_, line, _ := strings.Cut(string(out), "BenchmarkRequest/")
			_, err = fmt.Sscanf(line, "%s %d %f ns/op %d B/op %f allocs/op", &name, &r.Keys, &r.nanoseconds, &bytes, &r.allocations)
		}
		if err != nil {
			return r, fmt.Errorf("%w\n%s", err, out)
		}
		return r, nil
	}
}

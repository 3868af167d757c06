package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// server is a contender's process. It ends with its input, so never outlives ours.
type server struct {
	// greeting is the first line that it printed: as a rule, its address.
	greeting string
	cmd      *exec.Cmd
	in       io.Closer
	out      io.Reader
}

func startServer(ctx context.Context, binary, dir string, args []string) (s *server, err error) {
	s = &server{cmd: exec.CommandContext(ctx, binary, args...)}
	s.cmd.Stderr = os.Stderr
	// No variable of ours may tune a contender, or point a peer at its maker's cloud.
	s.cmd.Env = []string{"TMPDIR=" + dir}
	if s.in, err = s.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if s.out, err = s.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	if _, err := fmt.Fscanln(s.out, &s.greeting); err != nil {
		s.kill()
		return nil, fmt.Errorf("the server did not start: %w", err)
	}
	return s, nil
}

// stop returns how often the handler ran.
func (s *server) stop() (runs int64, err error) {
	s.in.Close()
	_, err = fmt.Fscanln(s.out, &runs)
	return runs, errors.Join(err, s.cmd.Wait())
}

func (s *server) kill() {
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
}

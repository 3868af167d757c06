package load

import (
	"fmt"
	"sync/atomic"
)

var stepNames = []string{"first", "second", "third"}

// Steps is the work of three steps a request, the same on every engine. A step
// only returns a number, so what is measured is the cost of recording it.
type Steps struct{ taken atomic.Int64 }

// Take has step run and record each of one request's steps, and checks their results.
func (s *Steps) Take(step func(name string, work func() int64) (int64, error)) error {
	for _, name := range stepNames {
		var want int64
		got, err := step(name, func() int64 {
			want = s.taken.Add(1)
			return want
		})
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("step %s gave %d, but its work returned %d", name, got, want)
		}
	}
	return nil
}

// Check fails unless this many runs of the handler took each step once.
func (s *Steps) Check(runs uint64) error {
	if taken := s.taken.Load(); taken != int64(runs)*int64(len(stepNames)) {
		return fmt.Errorf("%d runs of the handler took %d steps", runs, taken)
	}
	return nil
}

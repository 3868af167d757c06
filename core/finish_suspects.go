package core

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"
)

// A job that kills its process takes along every attempt beside it, and nothing says
// which one it was. So Finish runs the jobs that keep dying one at a time, those with
// the fewest crashes first. The guilty one then dies alone, and falls behind the others.

// suspectAfter is how many crashes in a row make a job a suspect. One is any hard stop.
const suspectAfter = 2

type suspect struct {
	job    *job
	record JobRecord
}

// suspects are the due jobs that wait to run one at a time.
type suspects struct {
	mu      sync.Mutex
	waiting map[ID]suspect
}

// keep takes a due job if it is a suspect.
func (s *suspects) keep(j *job, record JobRecord) bool {
	if record.Schedule.Crashes < suspectAfter {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = map[ID]suspect{}
	}
	s.waiting[record.ID] = suspect{j, record}
	return true
}

func (s *suspects) next() (first suspect, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		return first, false
	}
	first = slices.MinFunc(slices.Collect(maps.Values(s.waiting)), func(x, y suspect) int {
		return cmp.Compare(x.record.Schedule.Crashes, y.record.Schedule.Crashes)
	})
	delete(s.waiting, first.record.ID)
	return first, true
}

// finishSuspects waits before it looks, so that the suspects of every name are there to choose from.
func (f *finisher) finishSuspects() {
	for {
		select {
		case <-time.After(f.poll):
		case <-f.starting.Done():
			return
		}
		for s, found := f.suspects.next(); found; s, found = f.suspects.next() {
			_ = f.attempt(s.job, s.record)
		}
	}
}

package core

import (
	"slices"
	"sync"
	"sync/atomic"
)

// jobList is the jobs of an engine. It only grows.
type jobList struct {
	mu    sync.Mutex
	jobs  []*job
	grown chan struct{} // closed by the next add
	// inUse is set once there is a job. Requests read it without the lock.
	inUse atomic.Bool
}

// add reports false if the name is taken.
func (l *jobList) add(j *job) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.jobs, func(other *job) bool { return other.name == j.name }) {
		return false
	}
	l.jobs = append(l.jobs, j)
	l.inUse.Store(true)
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return true
}

func (l *jobList) all() (jobs []*job, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.jobs, l.grown
}

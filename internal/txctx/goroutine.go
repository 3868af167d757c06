package txctx

import (
	"bytes"
	"fmt"
	"runtime"
	"sync"

	"github.com/petermattis/goid"
)

// running maps a goroutine's id to the innermost [Work] whose code it is running.
var running sync.Map

// GoroutineID returns the id of the calling goroutine.
var GoroutineID = goid.Get

// OnGoroutine returns the work that the calling goroutine is running, or nil.
func OnGoroutine() Work {
	entry, _ := running.Load(GoroutineID())
	work, _ := entry.(Work)
	return work
}

// RunAs calls fn with work, which may be nil, as this goroutine's. The work from
// before is back after a panic or a Goexit too, since routers reuse goroutines.
func RunAs(work Work, fn func()) {
	id := GoroutineID()
	if outer, nested := running.Swap(id, work); nested {
		defer running.Store(id, outer)
	} else {
		defer running.Delete(id)
	}
	fn()
}

// CheckGoroutineID fails unless package goid, which reads a private struct of the
// runtime, is right. A wrong id would join a statement to another request.
func CheckGoroutineID() error {
	agrees := make(chan bool)
	go func() { // The caller's id may be 1, which a wrong field could hold by chance.
		stack := make([]byte, 64)
		runtime.Stack(stack, false)
		agrees <- bytes.HasPrefix(stack, fmt.Appendf(nil, "goroutine %d ", GoroutineID()))
	}()
	if !<-agrees {
		return fmt.Errorf("Config.Atomic needs the id of a goroutine, which github.com/petermattis/goid misreads on %s: "+
			"run `go get github.com/petermattis/goid@latest`, or build with an earlier Go", runtime.Version())
	}
	return nil
}

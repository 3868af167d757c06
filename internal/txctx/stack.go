package txctx

import (
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// A statement with no context has only its goroutine's stack to say where it came
// from. That is enough for a warning. It is not used to join the statement, which
// would fail in silence for any goroutine that a handler starts.

// RunAtomic calls fn, the app's code for an atomic request, step, Do or job, and
// so leaves a frame for [AtomicCaller] to find.
//
//go:noinline
func RunAtomic(fn func()) { fn() }

// atomicFrame is the address to which fn returns in [RunAtomic].
var atomicFrame = func() uintptr {
	var frame [1]uintptr
	RunAtomic(func() { runtime.Callers(2, frame[:]) })
	return frame[0]
}()

// AtomicCaller reports whether this goroutine is inside [RunAtomic], and if so
// which line of the app's own code has called into database/sql.
func AtomicCaller() (file string, line int, inside bool) {
	var stack [256]uintptr
	callers := stack[:runtime.Callers(2, stack[:])]
	end := slices.Index(callers, atomicFrame)
	if end < 0 {
		return "", 0, false
	}
	frames, pastSQL := runtime.CallersFrames(slices.Clone(callers[:end])), false
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch {
		case strings.HasPrefix(frame.Function, "database/sql."):
			pastSQL = true
		case pastSQL && (!isLibrary(frame) || !more):
			return frame.File, frame.Line, true
		}
	}
	return "", 0, true
}

var mainModule = sync.OnceValue(func() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Path != "" {
		return build.Main.Path
	}
	return "main"
})

// isLibrary tells a frame of a data layer, such as GORM, from the app's own. The
// files of another module are under its version, or in a vendor folder.
func isLibrary(frame runtime.Frame) bool {
	if strings.HasPrefix(frame.Function, "main.") || strings.HasPrefix(frame.Function, mainModule()) {
		return false
	}
	return strings.Contains(frame.File, "@v") || strings.Contains(frame.File, "/vendor/")
}

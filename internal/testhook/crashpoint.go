// Package testhook is what tests use to stop the product at an exact place: the
// moments at which the crash test kills a process, and the hooks of core/steptest.
package testhook

// Point is a moment between two actions that a crash must not tear apart.
type Point string

// The points, in the order in which a request and a store meet them.
const (
	AfterClaim    Point = "after-claim"
	InWritingStep Point = "in-writing-step"
	AfterStep     Point = "after-step"
	InCallingStep Point = "in-calling-step"
	InHandler     Point = "in-handler"
	BeforeCommit  Point = "before-commit"
	AfterCommit   Point = "after-commit"
	InMigration   Point = "in-migration"
	InSweep       Point = "in-sweep"
)

// Hook is set only by the crash test's child process, before it opens a store.
var Hook func(Point)

// Reach tells the hook, if there is one, that p was reached.
func Reach(p Point) {
	if Hook != nil {
		Hook(p)
	}
}

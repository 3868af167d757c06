package httpmsg

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sync/semaphore"
)

// sizeClass bounds the bytes that bodies of about one size have in memory, in this
// whole process, while they are compared. Their canonical forms take a few times
// as much again.
type sizeClass struct {
	largestBody, budget int64
	inMemory            *semaphore.Weighted
}

func newSizeClass(largestBody, budget int64) sizeClass {
	return sizeClass{largestBody, budget, semaphore.NewWeighted(budget)}
}

// sizeClasses keep a body from waiting behind much larger ones: within a class the
// first to come is served first, and the largest bodies take a second each.
var sizeClasses = []sizeClass{
	newSizeClass(1<<20, 8<<20),
	newSizeClass(8<<20, 16<<20),
	newSizeClass(math.MaxInt64, 32<<20),
}

// ErrWaitEnded is the error of a request whose context ended before there was room for its body.
var ErrWaitEnded = errors.New("the request ended while its body waited to be compared")

// admitToCompare waits until a body of this size may be in memory. It returns
// [ErrWaitEnded] if the request's context ends first.
func admitToCompare(ctx context.Context, size int64) (done func(), err error) {
	if size <= smallBody {
		return func() {}, nil
	}
	class := sizeClasses[slices.IndexFunc(sizeClasses, func(c sizeClass) bool { return size <= c.largestBody })]
	size = min(size, class.budget)
	// Acquire refuses an ended context even if there is room. A request that need
	// not wait goes on, as one with a small body does.
	if !class.inMemory.TryAcquire(size) {
		if err := class.inMemory.Acquire(ctx, size); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrWaitEnded, err)
		}
	}
	return func() { class.inMemory.Release(size) }, nil
}

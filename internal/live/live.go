// Package live knows which claims this process is still working on. A clock
// step or a stalled store can make such a claim look abandoned; it is not.
package live

import (
	"math/rand/v2"
	"sync"
)

var (
	mu     sync.Mutex
	owners = map[int64]struct{}{}
)

// NewOwner returns a random, non-zero owner token that is alive until [End].
func NewOwner() int64 {
	owner := rand.Int64() | 1
	mu.Lock()
	defer mu.Unlock()
	owners[owner] = struct{}{}
	return owner
}

// End forgets owner.
func End(owner int64) {
	mu.Lock()
	defer mu.Unlock()
	delete(owners, owner)
}

// Has reports whether owner is alive in this process.
func Has(owner int64) bool {
	mu.Lock()
	defer mu.Unlock()
	_, ok := owners[owner]
	return ok
}

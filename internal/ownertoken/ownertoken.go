// Package ownertoken knows which claims this process is still working on. A clock
// step or a stalled store can make such a claim look abandoned; it is not.
package ownertoken

import (
	"math/rand/v2"
	"sync"
)

var (
	mu     sync.Mutex
	owners = map[int64]struct{}{}
)

// New returns a random, positive owner token that is in use until [Retire].
func New() int64 {
	owner := rand.Int64() | 1
	mu.Lock()
	defer mu.Unlock()
	owners[owner] = struct{}{}
	return owner
}

// Retire forgets owner.
func Retire(owner int64) {
	mu.Lock()
	defer mu.Unlock()
	delete(owners, owner)
}

// InUse reports whether owner is at work in this process.
func InUse(owner int64) bool {
	mu.Lock()
	defer mu.Unlock()
	_, ok := owners[owner]
	return ok
}

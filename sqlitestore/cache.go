package sqlitestore

import (
	"sync"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

const (
	// cacheFor is how long a record may be replayed after it was read, and so
	// how long a change by another process can go unseen.
	cacheFor   = 750 * time.Millisecond
	cacheBytes = 8 << 20
	entryBytes = 256 // about what an entry takes beside its key and response
)

// cache holds the done records that were just replayed, for a storm of retries.
type cache struct {
	mu      sync.RWMutex
	entries map[core.ID]cached
	size    int
	closed  bool
}

type cached struct {
	record core.Record
	until  time.Time
}

func (c *cache) get(id core.ID) (cached, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	entry, ok := c.entries[id]
	return entry, ok
}

// put starts afresh when the cache is full: entries are too short-lived to rank.
func (c *cache) put(id core.ID, found sqlstore.Result, readAt time.Time) {
	record, until := found.Record, readAt.Add(min(found.Left, cacheFor))
	size := entryBytes + len(id.Key) + len(record.Response)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || size > cacheBytes/16 {
		return
	}
	if c.size += size; c.entries == nil || c.size > cacheBytes {
		c.entries, c.size = map[core.ID]cached{}, size
	}
	c.entries[id] = cached{record, until}
}

func (c *cache) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries, c.closed = nil, true
}

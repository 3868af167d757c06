package powerloss

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
)

const (
	pageSize   = 4096 // The kernel writes back whole pages,
	sectorSize = 512  // and the disk tears them between sectors.
)

// diskFile models one file, in the page cache and on the disk below it.
//
// A write is durable once a sync that began after it has succeeded. Until then
// each of its pages may land, tear or vanish. A failed sync marks the dirty pages
// clean, as Linux does, so no later sync writes them unless they are written anew.
type diskFile struct {
	// cache is what a read sees, and durable what no power cut can take.
	cache, durable []byte
	// pending are the changes that no sync has covered, oldest first.
	pending []change
	// dropped are the pages, by offset, that a sync has passed over as clean.
	dropped map[int][]byte
	changes int
}

// change is a page as one write left it or, with no page, a truncation at offset.
type change struct {
	number, offset int
	page           []byte
	clean          bool
}

func newDiskFile(content []byte) *diskFile {
	return &diskFile{cache: bytes.Clone(content), durable: bytes.Clone(content), dropped: map[int][]byte{}}
}

func (f *diskFile) write(offset int, data []byte) {
	f.cache = put(f.cache, offset, data)
	for at := offset - offset%pageSize; at < offset+len(data); at += pageSize {
		f.add(at, bytes.Clone(f.cache[at:min(at+pageSize, len(f.cache))]))
	}
}

func (f *diskFile) truncate(size int) {
	f.cache = resize(f.cache, size)
	f.add(size, nil)
}

func (f *diskFile) add(offset int, page []byte) {
	f.pending = append(f.pending, change{number: f.changes, offset: offset, page: page})
	f.changes++
}

// beginSync returns what to give syncSucceeded.
func (f *diskFile) beginSync() (covers int) { return f.changes }

func (f *diskFile) syncSucceeded(covers int) {
	for ; len(f.pending) > 0 && f.pending[0].number < covers; f.pending = f.pending[1:] {
		switch c := f.pending[0]; {
		case c.page == nil:
			f.durable = resize(f.durable, c.offset)
			for offset, page := range f.dropped {
				f.dropped[offset] = page[:max(0, min(len(page), c.offset-offset))]
			}
		case c.clean: // The file's length is metadata, which this sync does write.
			f.durable = resize(f.durable, max(len(f.durable), c.offset+len(c.page)))
			f.dropped[c.offset] = c.page
		default:
			f.durable = put(f.durable, c.offset, c.page)
			delete(f.dropped, c.offset)
		}
	}
}

func (f *diskFile) syncFailed() {
	for i := range f.pending {
		f.pending[i].clean = true
	}
}

// image returns what a power cut could leave of the file, in the memory of buffer.
func (f *diskFile) image(random *rand.Rand, buffer []byte) []byte {
	// With even odds alone, a long run of pages would never land or vanish whole.
	odds := []float64{0, 0, 0.1, 0.5, 0.9, 0.99, 1}
	dirtyOdds, cleanOdds := odds[random.IntN(len(odds))], odds[random.IntN(len(odds))]
	image := buffer[:0]
	image = append(image, f.durable...)
	land := func(offset int, page []byte, odds float64) {
		if random.Float64() >= odds {
			return
		}
		torn := odds < 1 && random.Float64() < (1-odds)/2
		for at := 0; at < len(page); at += sectorSize {
			if !torn || random.IntN(2) == 0 {
				image = put(image, offset+at, page[at:min(at+sectorSize, len(page))])
			}
		}
	}
	for _, offset := range slices.Sorted(maps.Keys(f.dropped)) {
		land(offset, f.dropped[offset], cleanOdds)
	}
	// A file system journals truncations: each lands whole, in order, and before
	// anything that is later written where it cut.
	uncut := -1
	for _, c := range f.pending {
		switch {
		case c.page == nil && uncut < 0 && random.IntN(2) == 0:
			image = resize(image, c.offset)
		case c.page == nil && (uncut < 0 || c.offset < uncut):
			uncut = c.offset
		case c.page == nil, uncut >= 0 && c.offset+len(c.page) > uncut:
		case c.clean:
			land(c.offset, c.page, cleanOdds)
		default:
			land(c.offset, c.page, dirtyOdds)
		}
	}
	return image
}

func put(file []byte, offset int, data []byte) []byte {
	file = resize(file, max(len(file), offset+len(data)))
	copy(file[offset:], data)
	return file
}

func resize(file []byte, size int) []byte {
	if size <= len(file) {
		return file[:size]
	}
	return append(file, make([]byte, size-len(file))...)
}

package powerloss

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func pages(letters string) (content []byte) {
	for _, letter := range []byte(letters) {
		content = append(content, bytes.Repeat([]byte{letter}, pageSize)...)
	}
	return content
}

// spell gives a letter for each page: 0 for a hole, and ~ for a mixture.
func spell(content []byte) (letters string) {
	for page := range slices.Chunk(content, pageSize) {
		switch {
		case bytes.Count(page, page[:1]) < pageSize:
			letters += "~"
		case page[0] == 0:
			letters += "0"
		default:
			letters += string(page[:1])
		}
	}
	return letters
}

func TestWhatTheModelDiskCanLeaveOfAFile(t *testing.T) {
	t.Parallel()
	sync := func(f *diskFile) { f.syncSucceeded(f.beginSync()) }
	for _, c := range []struct {
		name, before string
		act          func(*diskFile)
		images       string
	}{
		{"a write lands, tears or vanishes", "a", func(f *diskFile) { f.write(0, pages("b")) }, "a b ~"},
		{"pages land in any order", "aa", func(f *diskFile) { f.write(0, pages("bb")) }, "aa ab a~ ba bb b~ ~a ~b ~~"},
		{"any version of a page may land", "a", func(f *diskFile) {
			f.write(0, pages("b"))
			f.write(0, pages("c"))
		}, "a b c ~"},
		{"a sync makes a write durable", "a", func(f *diskFile) {
			f.write(0, pages("bc"))
			sync(f)
		}, "bc"},
		{"a sync that has not ended promises nothing", "a", func(f *diskFile) {
			f.write(0, pages("b"))
			f.beginSync()
		}, "a b ~"},
		{"a sync does not cover what is written while it runs", "aa", func(f *diskFile) {
			f.write(0, pages("b"))
			covers := f.beginSync()
			f.write(pageSize, pages("c"))
			f.syncSucceeded(covers)
		}, "ba bc b~"},
		{"a sync after a failed one leaves a hole", "", func(f *diskFile) {
			f.write(0, pages("b"))
			f.syncFailed()
			f.write(pageSize, pages("c"))
			sync(f)
		}, "0c bc ~c"},
		{"writing any of a page anew makes all of it dirty", "a", func(f *diskFile) {
			f.write(0, pages("b"))
			f.syncFailed()
			sync(f)
			f.write(7, []byte("b"))
			sync(f)
		}, "b"},
		{"a truncation lands whole, and before what follows it", "aa", func(f *diskFile) {
			f.truncate(0)
			f.write(0, pages("b"))
		}, " aa b ~"},
		{"a synced truncation takes dropped pages with it", "aa", func(f *diskFile) {
			f.write(pageSize, pages("b"))
			f.syncFailed()
			f.truncate(pageSize)
			sync(f)
		}, "a"},
	} {
		f, random, seen := newDiskFile(pages(c.before)), rand.New(rand.NewPCG(1, 2)), map[string]bool{}
		c.act(f)
		for range 2000 {
			seen[spell(f.image(random, nil))] = true
		}
		if got := strings.Join(slices.Sorted(maps.Keys(seen)), " "); got != c.images {
			t.Errorf("%s: the images are %q, want %q", c.name, got, c.images)
		}
	}
}

// Package canonical writes JSON in its RFC 8785 form, but with numbers as
// written: the RFC would round them to float64, and so merge distinct 64-bit ids.
// That form is part of the format; see docs/format.md.
//
// jsontext checks the text and handles its escapes. Only the ordering is ours,
// because jsontext's takes thirty times the size of a large object in memory.
package canonical

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxDepth bounds the work: each level of objects reads all below it.
	maxDepth = 64
	// stringEnd closes a string of the packed text. UTF-8 has no such byte.
	stringEnd = 0xff
)

// JSON holds buffers, so reuse it. The zero value is ready.
type JSON struct {
	// packed is the text without white space, and with its strings unescaped.
	packed []byte
	// members is a stack: those of each object that is being written.
	members []member
}

type member struct {
	rank uint64 // eight bytes of its name, in their sorting order
	at   uint32 // where its name opens in packed
}

var duplicatesAllowed = jsontext.AllowDuplicateNames(true) // Sorting finds them, with no table.

// Append appends the canonical form of text to dst, which may share its memory.
// It reports false for text that is not JSON, has a duplicate member or invalid
// Unicode, or is more than 64 levels deep.
func (j *JSON) Append(dst, text []byte) ([]byte, bool) {
	if uint64(len(text)) > math.MaxUint32 || !jsontext.Value(text).IsValid(duplicatesAllowed) || !j.pack(text) {
		return dst, false
	}
	dst, end := j.value(slices.Grow(dst, len(text)), 0)
	return dst, end >= 0
}

// pack takes valid JSON.
func (j *JSON) pack(text []byte) bool {
	packed, depth, members := slices.Grow(j.packed[:0], len(text)), 0, 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '{', '[':
			if depth++; depth > maxDepth {
				return false
			}
		case '}', ']':
			depth--
		case ':':
			members++
		case '"':
			start, escaped := i, false
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i, escaped = i+1, true
				}
			}
			if packed = append(packed, '"'); escaped {
				packed, _ = jsontext.AppendUnquote(packed, text[start:i+1]) // It is valid.
			} else {
				packed = append(packed, text[start+1:i]...)
			}
			c = stringEnd
		}
		packed = append(packed, c)
	}
	j.packed, j.members = packed, slices.Grow(j.members[:0], members)
	return true
}

// value appends the value at packed[at]. It returns where that ends, or -1 if it
// has a duplicate member.
func (j *JSON) value(dst []byte, at int) (_ []byte, end int) {
	switch j.packed[at] {
	case '{':
		return j.object(dst, at)
	case '[':
		for j.packed[at] != ']' {
			if dst, at = append(dst, j.packed[at]), at+1; j.packed[at] != ']' { // the bracket, then each comma
				if dst, at = j.value(dst, at); at < 0 {
					return dst, -1
				}
			}
		}
		return append(dst, ']'), at + 1
	case '"':
		end = j.skipString(at)
		dst, _ = jsontext.AppendQuote(dst, j.packed[at+1:end-1]) // It is valid.
		return dst, end
	}
	end = j.skipValue(at)
	return append(dst, j.packed[at:end]...), end
}

func (j *JSON) object(dst []byte, at int) (_ []byte, end int) {
	base := len(j.members)
	if j.packed[at+1] == '}' {
		at++
	}
	for j.packed[at] != '}' {
		j.members = append(j.members, member{at: uint32(at + 1)})
		at = j.skipValue(j.skipString(at+1) + 1)
	}
	members := j.members[base:]
	if !j.sort(members, 0) {
		return dst, -1
	}
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, end = j.value(dst, int(m.at))
		if dst, end = j.value(append(dst, ':'), end+1); end < 0 {
			return dst, -1
		}
	}
	j.members = j.members[:base]
	return append(dst, '}'), at + 1
}

func (j *JSON) skipString(at int) int { return at + bytes.IndexByte(j.packed[at:], stringEnd) + 1 }

func (j *JSON) skipValue(at int) int {
	for depth := 0; at < len(j.packed); at++ {
		switch c := j.packed[at]; {
		case c == '"':
			at = j.skipString(at) - 1
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']'):
			return at
		case c == '}' || c == ']':
			depth--
		}
	}
	return at
}

// sort orders members whose names agree in their first bytes, and reports whether
// they all differ. It takes eight bytes at a time, so that comparing two members
// reads nothing else: in a large object each name is a cache miss.
func (j *JSON) sort(members []member, agreed int) bool {
	for ; len(members) > 1; agreed += 8 {
		for i, m := range members {
			members[i].rank = rank(j.packed[int(m.at)+1+agreed:])
		}
		slices.SortFunc(members, func(a, b member) int { return cmp.Compare(a.rank, b.rank) })
		// The largest tie is left to the loop, so that long names cannot deepen the stack.
		var largest []member
		for start, end := 0, 1; start < len(members); start, end = end, end+1 {
			for end < len(members) && members[end].rank == members[start].rank {
				end++
			}
			tie := members[start:end]
			if len(tie) > 1 && byte(tie[0].rank) == 0 { // The names have ended.
				return false
			}
			if len(tie) > len(largest) {
				tie, largest = largest, tie
			}
			if !j.sort(tie, agreed+8) {
				return false
			}
		}
		members = largest
	}
	return true
}

// rank returns the next eight bytes of a name as a number, with zero past its end.
// Names sort as UTF-16, which differs from UTF-8 only in that U+E000 to U+FFFF
// come last; those start with 0xee or 0xef.
func rank(name []byte) (r uint64) {
	for i := 0; i < 8 && name[i] != stringEnd; i++ {
		c := name[i]
		if c == 0xee || c == 0xef {
			c += 8
		}
		r |= uint64(c+1) << (56 - 8*i)
	}
	return r
}

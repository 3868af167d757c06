package httpmsg

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// maxDepth is the deepest nesting that has a canonical form.
	maxDepth = 64
	// stringEnd closes a string of the packed text. UTF-8 has no such byte.
	stringEnd = 0xff
	// objectStart opens an object that has members, in the packed text. The
	// object's length follows in lengthBytes, so that skipping it reads nothing
	// else. Without that, each level of nesting would read all the levels below it.
	objectStart = 0xfe
	lengthBytes = 4
)

// canonicalJSON writes JSON in its RFC 8785 form, but with numbers as written: the
// RFC would round them to float64, and so merge distinct 64-bit ids. It holds
// buffers, so reuse it. The zero value is ready.
//
// jsontext checks the text and handles its escapes. Only the ordering is ours,
// because jsontext's takes thirty times the size of a large object in memory.
type canonicalJSON struct {
	// packed is the text without white space, with its strings unescaped, and with
	// the length of each object.
	packed []byte
	// members is a stack: those of each object that is being written.
	members []member
}

type member struct {
	rank uint64 // eight bytes of its name, in their sorting order
	at   uint32 // where its name opens in packed
}

// level is an array or object that pack has opened, and not yet closed.
type level struct {
	at      int // where it opens in packed
	members int // its own
	// below is the most room that any of its values will need in [canonicalJSON.members].
	below int
}

var duplicatesAllowed = jsontext.AllowDuplicateNames(true) // Sorting finds them, with no table.

// Append appends the canonical form of text to dst, which may share its memory.
// It reports false for text that is not JSON, has a duplicate member or invalid
// Unicode, or is more than 64 levels deep.
func (j *canonicalJSON) Append(dst, text []byte) ([]byte, bool) {
	if uint64(len(text)) > math.MaxUint32 || !jsontext.Value(text).IsValid(duplicatesAllowed) || !j.pack(text) {
		return dst, false
	}
	dst, end := j.value(slices.Grow(dst, len(text)), 0)
	return dst, end >= 0
}

// pack takes valid JSON. It reports false if that is too deep, or too long.
func (j *canonicalJSON) pack(text []byte) bool {
	// This bound on the objects that have members spares packed from growing. Each
	// takes a brace, a colon, and at least five bytes around its first value.
	objects := min(bytes.Count(text, []byte("{")), bytes.Count(text, []byte(":")), len(text)/len(`{"":}`))
	packed := slices.Grow(j.packed[:0], len(text)+(objects+1)*lengthBytes)
	var levels [1 + maxDepth]level // the first stands for the whole text
	depth := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '{', '[':
			if depth++; depth > maxDepth {
				return false
			}
			levels[depth] = level{at: len(packed)}
			if c == '{' {
				packed = binary.LittleEndian.AppendUint32(append(packed, objectStart), 0)
				continue
			}
		case '}', ']':
			closed := levels[depth]
			depth--
			levels[depth].below = max(levels[depth].below, closed.members+closed.below)
			if closed.members > 0 {
				binary.LittleEndian.PutUint32(packed[closed.at+1:], uint32(len(packed)+1-closed.at))
			} else if c == '}' {
				packed = append(packed[:closed.at], '{') // With nothing to sort, it stays as it was.
			}
		case ':':
			levels[depth].members++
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
	j.packed, j.members = packed, slices.Grow(j.members[:0], levels[0].below)
	return uint64(len(packed)) <= math.MaxUint32
}

// value appends the value at packed[at]. It returns where that ends, or -1 if it
// has a duplicate member.
func (j *canonicalJSON) value(dst []byte, at int) (_ []byte, end int) {
	switch j.packed[at] {
	case objectStart:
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

func (j *canonicalJSON) object(dst []byte, at int) (_ []byte, end int) {
	base := len(j.members)
	for at += lengthBytes; j.packed[at] != '}'; { // at is just before each name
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

func (j *canonicalJSON) skipString(at int) int {
	return at + bytes.IndexByte(j.packed[at:], stringEnd) + 1
}

// skipValue returns where the value at packed[at] ends.
func (j *canonicalJSON) skipValue(at int) int {
	for depth := 0; at < len(j.packed); at++ {
		switch c := j.packed[at]; {
		case c == '"':
			at = j.skipString(at) - 1
		case c == objectStart:
			at += int(binary.LittleEndian.Uint32(j.packed[at+1:])) - 1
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
func (j *canonicalJSON) sort(members []member, agreed int) bool {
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

package anyfiber

import "unsafe"

// arena holds one request's copies of fasthttp's bytes, which a handler may
// overwrite. Its memory serves the next request, so what it returns is valid
// only until reset. That is all that core asks, and it halves the allocations.
type arena struct {
	bytes []byte
	lines []string
}

func (a *arena) reset() {
	clear(a.lines)
	a.bytes, a.lines = a.bytes[:0], a.lines[:0]
}

func (a *arena) text(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	a.bytes = append(a.bytes, b...)
	return unsafe.String(&a.bytes[len(a.bytes)-len(b)], len(b))
}

// add appends a copy of line to the lines of one header.
func (a *arena) add(lines []string, line []byte) []string {
	if len(lines) > 0 {
		return append(lines, a.text(line))
	}
	a.lines = append(a.lines, a.text(line))
	end := len(a.lines)
	return a.lines[end-1 : end : end]
}

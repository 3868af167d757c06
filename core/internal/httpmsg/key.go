package httpmsg

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// KeyRules say which keys a policy takes.
type KeyRules struct {
	MaxLength int  // in characters
	Opaque    bool // a quote is part of the key, and does not open an RFC 8941 String
}

// Each of these completes the sentence "The Idempotency-Key header ...".
var (
	errKeyEmpty     = errors.New("is empty")
	ErrKeyLong      = errors.New("is too long")
	errKeyEncoding  = errors.New("is not valid UTF-8")
	errKeyControl   = errors.New("has a control character")
	errKeyQuoting   = errors.New("opens with a quote but is not a valid quoted string")
	errKeyConflicts = errors.New("was sent more than once, with different values")
)

// Parse returns the one key that the lines of the header hold.
func (k KeyRules) Parse(lines []string) (string, error) {
	var key string
	for i, line := range lines {
		next, err := k.parseLine(unfold(strings.Trim(line, " \t")))
		if err != nil {
			return "", err
		}
		if i > 0 && next != key {
			return "", errKeyConflicts
		}
		key = next
	}
	return key, nil
}

const foldJoint = ", "

// unfold returns K for "K, K", which is how a proxy or fetch joins equal lines.
// Any other comma is part of the key.
func unfold(line string) string {
	if !strings.Contains(line, foldJoint) {
		return line
	}
	// A text is made of repeats if it shows up in its own double, past the start.
	repeats := line + foldJoint
	period := 1 + strings.Index((repeats + repeats)[1:], repeats)
	return strings.TrimSuffix(repeats[:period], foldJoint)
}

func (k KeyRules) parseLine(key string) (string, error) {
	switch {
	case !utf8.ValidString(key):
		return "", errKeyEncoding
	case strings.ContainsFunc(key, unicode.IsControl):
		return "", errKeyControl
	}
	if !k.Opaque && strings.HasPrefix(key, `"`) {
		var ok bool
		if key, ok = unquote(key); !ok {
			return "", errKeyQuoting
		}
	}
	switch {
	case key == "":
		return "", errKeyEmpty
	case utf8.RuneCountInString(key) > k.MaxLength:
		return "", ErrKeyLong
	}
	return key, nil
}

// unquote reads s, which opens with a quote, as one RFC 8941 String.
func unquote(s string) (string, bool) {
	text := make([]byte, 0, len(s))
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			return string(text), i == len(s)-1
		case c > '~':
			return "", false
		case c == '\\':
			if i++; i == len(s) || s[i] != '"' && s[i] != '\\' {
				return "", false
			}
		}
		text = append(text, s[i])
	}
	return "", false
}

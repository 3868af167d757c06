package sqltext

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

type language uint8

const (
	sqlite language = iota
	postgres
)

type tokenKind uint8

const (
	blank      tokenKind = iota // space or a comment
	word                        // also a number, a placeholder or a mark of punctuation; in lower case
	quotedName                  // without its quotes
	literal                     // a string, without its quotes
)

type token struct {
	kind tokenKind
	text string
}

// statement is the tokens of one statement, without blanks or its semicolon.
type statement []token

// text returns that of token i, or "" if there is none.
func (s statement) text(i int) string {
	if i < 0 || i >= len(s) {
		return ""
	}
	return s[i].text
}

// word is text, for a token that is not quoted.
func (s statement) word(i int) string {
	if s.text(i) == "" || s[i].kind != word {
		return ""
	}
	return s[i].text
}

func (s statement) is(i int, words ...string) bool { return slices.Contains(words, s.word(i)) }

// statements yields those of a query that are not empty.
func (l language) statements(query string) iter.Seq[statement] {
	return func(yield func(statement) bool) {
		s, hasBody := make(statement, 0, 32), false
		for query != "" {
			var t token
			t, query = l.cutToken(query)
			switch {
			case t.kind == blank:
			case t != token{word, ";"}, hasBody && !s.endsBody():
				s = append(s, t)
				hasBody = hasBody || l.opensBody(s)
			case len(s) > 0:
				if !yield(s) {
					return
				}
				s, hasBody = s[:0], false
			}
		}
		if len(s) > 0 {
			yield(s)
		}
	}
}

// opensBody reports whether the last token of s shows that s has a body of statements.
func (l language) opensBody(s statement) bool {
	last := len(s) - 1
	if l == postgres {
		return s.is(last, "atomic") && s.is(last-1, "begin") && s.is(0, "create")
	}
	return s.is(last, "trigger") && (s.is(last-1, "create") || s.is(last-1, "temp", "temporary") && s.is(last-2, "create"))
}

// endsBody reports whether s ends with "; END". Until then its semicolons are the body's own.
func (s statement) endsBody() bool { return s.is(len(s)-1, "end") && s.is(len(s)-2, ";", "atomic") }

var dollarQuote = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)

// cutToken takes the first token off s, which is not empty. A quote or a comment
// that is never closed runs to the end.
func (l language) cutToken(s string) (t token, rest string) {
	switch c, size := utf8.DecodeRuneInString(s); {
	// SQLite skips a byte-order mark, and its drivers trim any Unicode space before a statement.
	case c <= ' ', c == '\ufeff', unicode.IsSpace(c):
		return token{}, s[size:]
	case strings.HasPrefix(s, "--"):
		if end := strings.IndexFunc(s, func(r rune) bool { return r == '\n' || r == '\r' && l == postgres }); end >= 0 {
			return token{}, s[end:]
		}
		return token{}, ""
	case strings.HasPrefix(s, "/*"):
		return token{}, l.afterComment(s[2:])
	case c == '\'':
		return cutQuoted(literal, s, false)
	case c == '"', c == '`' && l == sqlite:
		return cutQuoted(quotedName, s, false)
	case c == '[' && l == sqlite:
		name, rest, _ := strings.Cut(s[1:], "]")
		return token{quotedName, name}, rest
	case (c == 'e' || c == 'E') && l == postgres && strings.HasPrefix(s[1:], "'"):
		return cutQuoted(literal, s[1:], true)
	case c == '$' && l == postgres && dollarQuote.MatchString(s):
		quote := dollarQuote.FindString(s)
		text, rest, _ := strings.Cut(s[len(quote):], quote)
		return token{literal, text}, rest
	}
	end := 1
	for inWord(s[0]) && end < len(s) && inWord(s[end]) {
		end++
	}
	return token{word, lowerASCII(s[:end])}, s[end:]
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// lowerASCII folds a name as both databases do.
func lowerASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r | 0x20
		}
		return r
	}, s)
}

// cutQuoted takes off s the text that its first byte opens.
func cutQuoted(kind tokenKind, s string, backslashEscapes bool) (t token, rest string) {
	for i, quote := 1, s[0]; i < len(s); i++ {
		switch doubled := i+1 < len(s) && s[i+1] == quote; {
		case s[i] == '\\' && backslashEscapes, s[i] == quote && doubled:
			i++
		case s[i] == quote:
			return token{kind, strings.ReplaceAll(s[1:i], s[:1]+s[:1], s[:1])}, s[i+1:]
		}
	}
	return token{kind, s[1:]}, ""
}

// afterComment skips a comment that has been opened. Only PostgreSQL's nest.
func (l language) afterComment(s string) string {
	for depth := 1; depth > 0 && s != ""; s = s[1:] {
		if l == postgres && strings.HasPrefix(s, "/*") {
			depth, s = depth+1, s[1:]
		} else if strings.HasPrefix(s, "*/") {
			depth, s = depth-1, s[1:]
		}
	}
	return s
}

package sqltext

import (
	"errors"
	"regexp"
	"strings"
)

// ErrEndedByHandler refuses a statement that would end the transaction.
var ErrEndedByHandler = errors.New("a handler must not end the transaction of core.Tx: the response's status decides")

var (
	dollarQuote    = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)
	joiningCall    = regexp.MustCompile(`pg_(try_)?advisory_xact_lock|pg_notify\s*\(|set_config\s*\(`)
	connectionLock = regexp.MustCompile(`pg_(try_)?advisory_(un)?lock`)
	// Before version 16, PostgreSQL lets a read-only transaction change large objects.
	largeObjectWrite = regexp.MustCompile(`\b(lo_(create?|from_bytea|import|put|truncate(64)?|unlink)|lowrite)\s*\(`)
)

// KeepOpen refuses a query after which the handler's writes would commit without
// their record. PostgreSQL has no hook that could veto that. It also reports
// whether the query changes a setting.
func KeepOpen(query string) (sets bool, err error) {
	code := strings.ToLower(bare(query))
	for statement := range strings.SplitSeq(code, ";") {
		word, rest := FirstWord(statement)
		if effect, ok := TransactionEffect(word, rest); ok && effect == Controls && word != "BEGIN" && word != "START" {
			return false, ErrEndedByHandler
		}
		sets = sets || word == "SET"
	}
	return sets || strings.Contains(code, "set_config"), nil
}

// ClassifyPostgres finds the writes that are plain from the text, and those that a
// read-only transaction would let through. Even a SELECT may call a function that
// writes, so the rest is for the server to judge.
func ClassifyPostgres(query string) Effect {
	code, highest := strings.ToLower(bare(query)), MayWrite
	switch {
	case (strings.Contains(code, "lo_") || strings.Contains(code, "lowrite")) && largeObjectWrite.MatchString(code):
		highest = Writes
	case !strings.Contains(code, "pg_") && !strings.Contains(code, "set_config"): // The patterns are slow on a long query.
	case joiningCall.MatchString(code):
		highest = Joins
	case connectionLock.MatchString(code):
		highest = LocksConnection
	}
	for statement := range strings.SplitSeq(code, ";") {
		word, rest := FirstWord(statement)
		switch word {
		case "INSERT", "UPDATE", "DELETE", "MERGE":
			highest = max(highest, Writes)
		case "CALL", "DO", "LOCK", "NOTIFY", "SET":
			highest = max(highest, Joins)
		}
		if effect, ok := TransactionEffect(word, rest); ok {
			highest = max(highest, effect)
		}
	}
	return highest
}

// bare returns query with a space for each comment and each quoted text.
func bare(query string) string {
	var code strings.Builder
	code.Grow(len(query))
	for inWord := false; query != ""; {
		if rest := skipText(query, inWord); len(rest) < len(query) {
			code.WriteByte(' ')
			query, inWord = rest, false
			continue
		}
		c := query[0]
		code.WriteByte(c)
		query, inWord = query[1:], c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
	}
	return code.String()
}

// skipText drops the comment or quoted text that s opens with, if any. A doubled
// quote passes for two texts in a row.
func skipText(s string, inWord bool) string {
	switch {
	case s[0] == '\'' || s[0] == '"':
		return after(s[1:], s[:1])
	case strings.HasPrefix(s, "--"):
		return after(s, "\n")
	case strings.HasPrefix(s, "/*"):
		return afterComment(s[2:])
	case inWord:
	case strings.HasPrefix(s, "E'") || strings.HasPrefix(s, "e'"):
		return afterEscaped(s[2:])
	case s[0] == '$':
		if quote := dollarQuote.FindString(s); quote != "" {
			return after(s[len(quote):], quote)
		}
	}
	return s
}

func after(s, end string) string {
	_, rest, _ := strings.Cut(s, end)
	return rest
}

func afterComment(s string) string {
	for depth := 1; depth > 0 && s != ""; s = s[1:] {
		if strings.HasPrefix(s, "/*") {
			depth, s = depth+1, s[1:]
		} else if strings.HasPrefix(s, "*/") {
			depth, s = depth-1, s[1:]
		}
	}
	return s
}

func afterEscaped(s string) string {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' || strings.HasPrefix(s[i:], "''") {
			i++
		} else if s[i] == '\'' {
			return s[i+1:]
		}
	}
	return ""
}

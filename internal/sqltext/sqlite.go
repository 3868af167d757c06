package sqltext

import (
	"regexp"
	"strings"
)

var commentOrQuoted = regexp.MustCompile("(?s)--[^\n]*|/\\*.*?\\*/|'[^']*'|\"[^\"]*\"|`[^`]*`|\\[[^]]*]")

// ClassifySQLite needs only a query's first word, because no function of SQLite's writes.
func ClassifySQLite(query string) Effect {
	word, rest := FirstWord(skipComments(query))
	if effect, ok := TransactionEffect(word, rest); ok {
		return effect
	}
	switch {
	case word != "SELECT" && word != "WITH" && word != "VALUES" && word != "PRAGMA" && word != "EXPLAIN", holdsAnother(rest):
		return Writes
	case word == "SELECT":
		return Reads
	}
	return MayWrite
}

func skipComments(query string) string {
	for {
		query = strings.TrimSpace(query)
		if comment, ok := strings.CutPrefix(query, "--"); ok {
			_, query, _ = strings.Cut(comment, "\n")
		} else if comment, ok := strings.CutPrefix(query, "/*"); ok {
			_, query, _ = strings.Cut(comment, "*/")
		} else {
			return query
		}
	}
}

// holdsAnother reports whether a second statement follows, which compiling the query would not see.
func holdsAnother(query string) bool {
	hasBreak := func(code string) bool { return strings.Contains(strings.TrimRight(code, "; \t\r\n"), ";") }
	return hasBreak(query) && hasBreak(commentOrQuoted.ReplaceAllString(query, " "))
}

var backup = regexp.MustCompile(`(?is)^\s*vacuum\b.*\binto\b`)

// IsBackup reports whether query is SQLite's VACUUM INTO.
func IsBackup(query string) bool { return backup.MatchString(query) }

// NamesJournalOrLockingMode reports whether a pragma of the app's could take the file out of shared WAL mode.
func NamesJournalOrLockingMode(pragma string) bool {
	lower := strings.ToLower(pragma)
	return strings.Contains(lower, "journal_mode") || strings.Contains(lower, "locking_mode")
}

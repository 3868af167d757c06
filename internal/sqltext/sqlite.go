package sqltext

import "strings"

// SQLite reads a query in that dialect. The first word of each statement tells
// most of it, because no function of SQLite's writes.
func SQLite(query string) (q Query) {
	if effect, plain := plainSQLite(query); plain {
		return Query{Effect: effect, Statements: 1}
	}
	for s := range sqlite.statements(query) {
		q.addCommon(s)
		// SQLite acts on most pragmas as it compiles them, and so under EXPLAIN too.
		for s.is(0, "explain", "query", "plan") && s.is(1, "query", "plan", "pragma") {
			q.raise(MayWrite)
			s = s[1:]
		}
		switch s.word(0) {
		case "select":
		case "with", "values", "explain", "plan":
			q.raise(MayWrite)
		case "pragma":
			q.addPragma(s)
		case "attach", "detach":
			q.raise(Writes)
			q.Attaches, q.ChangesConnection = true, true
		case "create":
			q.ChangesConnection = q.ChangesConnection || createsTemporary(s)
		default:
			q.raise(Writes)
		}
	}
	if q.Effect == MayWrite && q.Statements > 1 {
		q.Effect = Writes // Compiling the query would tell of its first statement alone.
	}
	return q
}

// plainSQLite spares the commonest queries, which may be long, from being split into tokens.
func plainSQLite(query string) (effect Effect, plain bool) {
	query = strings.Trim(query, " \t\r\n")
	if query == "" || strings.Contains(query[:len(query)-1], ";") {
		return 0, false
	}
	switch first, _ := sqlite.cutToken(query); first {
	case token{word, "select"}:
		return Reads, true
	case token{word, "insert"}, token{word, "update"}, token{word, "delete"}:
		return Writes, true
	}
	return 0, false
}

func createsTemporary(s statement) bool {
	for i := range min(len(s), 8) { // as far as the name in CREATE VIRTUAL TABLE IF NOT EXISTS temp.t
		if strings.EqualFold(s.text(i), "temp") && s.is(i+1, ".") {
			return true
		}
	}
	return s.is(1, "temp", "temporary")
}

// addPragma notes PRAGMA [schema.]name [= value | (value)].
func (q *Query) addPragma(s statement) {
	if s.is(2, ".") {
		s = s[2:]
	}
	pragma := Pragma{Name: lowerASCII(s.text(1))}
	for i := 3; i < len(s) && !s.is(i, ")"); i++ {
		pragma.Value += lowerASCII(s.text(i))
	}
	if len(s) <= 2 {
		q.raise(MayWrite)
		return
	}
	switch pragma.Name {
	case "table_info", "table_xinfo", "table_list", "index_info", "index_xinfo", "index_list", "foreign_key_list",
		"foreign_key_check", "integrity_check", "quick_check", "optimize", "incremental_vacuum", "wal_checkpoint":
		q.raise(MayWrite) // The value is an argument, and sets nothing.
		return
	case "user_version", "application_id": // These are in the file.
		q.raise(Writes)
		return
	case "defer_foreign_keys": // This ends with the transaction.
		q.raise(Joins)
		return
	case "busy_timeout", "cache_size", "cache_spill", "mmap_size", "temp_store", "synchronous", "journal_mode", "analysis_limit",
		"wal_autocheckpoint", "journal_size_limit":
		q.raise(StaysOnPool)
		pragma.Tunes = true
	default:
		q.raise(Joins)
	}
	q.Pragmas, q.ChangesConnection = append(q.Pragmas, pragma), true
}

// SQLiteVerb returns the first word of a query, in lower case. For one that opens
// with WITH it returns the verb that follows the WITH's tables, which cannot write.
func SQLiteVerb(query string) string {
	for s := range sqlite.statements(query) {
		if !s.is(0, "with") {
			return s.word(0)
		}
		for i := range s {
			// SQLite reserves these words, but for REPLACE, which is also a function.
			if s.is(i, ")") && (s.is(i+1, "insert", "update", "delete") || s.is(i+1, "replace") && s.is(i+2, "into")) {
				return s.word(i + 1)
			}
		}
		return "select"
	}
	return ""
}

// IsBackup reports whether query is SQLite's VACUUM INTO, and nothing else.
func IsBackup(query string) (backup bool) {
	if !strings.Contains(lowerASCII(query), "vacuum") {
		return false
	}
	for s := range sqlite.statements(query) {
		backup = s.is(0, "vacuum") && (s.is(1, "into") || s.is(2, "into"))
		if !backup {
			break
		}
	}
	return backup
}

// NamesJournalOrLockingMode reports whether a pragma of the app's could take the file out of shared WAL mode.
func NamesJournalOrLockingMode(pragma string) bool {
	lower := strings.ToLower(pragma)
	return strings.Contains(lower, "journal_mode") || strings.Contains(lower, "locking_mode")
}

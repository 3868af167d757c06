package sqltext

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

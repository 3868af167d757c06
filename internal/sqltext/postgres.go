package sqltext

import (
	"slices"
	"strings"
)

// Postgres reads a query in that dialect. It finds the writes that are plain from
// the text, and those that a read-only transaction would let through. Even a
// SELECT may call a function that writes, so the effect is never [Reads].
func Postgres(query string) Query {
	q := Query{Effect: MayWrite}
	for s := range postgres.statements(query) {
		q.addCommon(s)
		q.addCalls(s)
		q.addConnectionState(s)
		switch {
		case s.is(0, "prepare") && s.is(1, "transaction"):
			q.raise(Controls)
		case s.is(0, "call", "lock", "notify"):
			q.raise(Joins)
		case s.is(0, "do"):
			q.raise(Joins)
			for _, t := range s {
				if t.kind == literal {
					body := PostgresFunction(t.text)
					q.ChangesConnection, q.Calls = q.ChangesConnection || body.ChangesConnection, append(q.Calls, body.Calls...)
				}
			}
		}
	}
	return q
}

// addConnectionState notes a statement that changes a setting, or leaves something on its connection.
func (q *Query) addConnectionState(s statement) {
	switch {
	case s.is(0, "set") && s.is(1, "constraints"):
	case s.is(0, "set") && s.is(1, "transaction"):
		q.Settings = append(q.Settings, Setting{Name: Transaction})
	case s.is(0, "set") && s.is(1, "local"):
		q.Settings = append(q.Settings, Setting{Name: settingName(s[2:])})
	case s.is(0, "set") && (s.is(2, "characteristics") || strings.HasPrefix(s.word(1), Defaults) || strings.HasPrefix(s.word(2), Defaults)):
		q.Settings, q.ChangesConnection = append(q.Settings, Setting{Name: Defaults}), true
	case s.is(0, "reset") && s.is(1, "all"):
		q.Settings, q.ChangesConnection = append(q.Settings, Setting{Name: All}), true
	case s.is(0, "set", "reset", "discard", "listen", "prepare", "load"), s.is(0, "declare") && s.has("with", "hold"):
		q.ChangesConnection = true
	case s.is(0, "create", "select", "with") && namesTemporary(s):
		q.ChangesConnection = q.ChangesConnection || !s.has("commit", "drop")
	default:
		return
	}
	q.raise(Joins)
}

// has reports whether these two words stand together anywhere.
func (s statement) has(first, second string) bool {
	for i := range s {
		if s.is(i, first) && s.is(i+1, second) {
			return true
		}
	}
	return false
}

func namesTemporary(s statement) bool {
	for i := range s {
		if s.is(i, "temp", "temporary") && s.is(i-1, "create", "global", "local", "replace", "into") ||
			s.is(0, "create") && s.text(i) == "pg_temp" && s.is(i+1, ".") {
			return true
		}
	}
	return false
}

// keywordSettings are those that SET spells with keywords, by the first of them.
var keywordSettings = map[string]string{
	"time": "timezone", "schema": "search_path", "names": "client_encoding", "xml": "xmloption", "session": "session_authorization",
}

// settingName returns the name that s, the rest of a SET LOCAL, opens with.
func settingName(s statement) string {
	name := s.text(0)
	for i := 1; s.is(i, "."); i += 2 {
		name += "." + s.text(i+1)
	}
	if spelled, ok := keywordSettings[name]; ok {
		return spelled
	}
	return lowerASCII(name)
}

// allowedReadOnly are the functions that belong in the request's transaction, though
// a read-only one lets them through. Those of large objects it does before version 16.
var allowedReadOnly = map[string]Effect{
	"pg_notify": Joins, "pg_advisory_xact_lock": Joins, "pg_advisory_xact_lock_shared": Joins,
	"pg_try_advisory_xact_lock": Joins, "pg_try_advisory_xact_lock_shared": Joins, "pg_logical_emit_message": Writes,
	"lo_creat": Writes, "lo_create": Writes, "lo_from_bytea": Writes, "lo_import": Writes, "lo_put": Writes,
	"lo_truncate": Writes, "lo_truncate64": Writes, "lo_unlink": Writes, "lowrite": Writes,
}

// addCalls notes each name that a parenthesis follows.
func (q *Query) addCalls(s statement) {
	for i, t := range s {
		if t.kind == literal || t.text == "" || !inWord(t.text[0]) || !s.is(i+1, "(") {
			continue
		}
		if s.is(i-1, "into", "as") || s.is(i-1, ".") && s.is(i-3, "into") { // a table, and then its columns
			continue
		}
		switch t.text {
		case "set_config":
			q.raise(Joins)
			q.addSetConfig(s[i+2:])
		case "pg_advisory_lock", "pg_advisory_lock_shared", "pg_try_advisory_lock", "pg_try_advisory_lock_shared",
			"pg_advisory_unlock", "pg_advisory_unlock_shared", "pg_advisory_unlock_all":
			q.raise(StaysOnPool)
			q.Lock = max(q.Lock, LockAlone)
			if slices.Contains(s, token{word, "from"}) {
				q.Lock = LockAmongRows
			}
		default:
			if effect, ok := allowedReadOnly[t.text]; ok {
				q.raise(effect)
			} else if !slices.Contains(q.Calls, t.text) {
				q.Calls = append(q.Calls, t.text)
			}
		}
	}
}

// addSetConfig is given what follows "set_config(". Unless the last argument is
// plainly true, the setting may outlast the transaction.
func (q *Query) addSetConfig(s statement) {
	end := 0
	for depth := 0; end < len(s) && (depth > 0 || !s.is(end, ")")); end++ {
		if s.is(end, "(") {
			depth++
		} else if s.is(end, ")") {
			depth--
		}
	}
	local := s.word(end - 1)
	if local != "true" || !s.is(end-2, ",") {
		q.ChangesConnection = true
	}
	if !s.is(1, ",", ":") || s[0].kind != literal && !strings.HasPrefix(s.word(0), "$") {
		return // The name is not known until the query runs.
	}
	if local == "true" {
		q.Settings = append(q.Settings, Setting{Name: lowerASCII(s.text(0))})
	} else if strings.HasPrefix(local, "$") {
		q.Settings = append(q.Settings, Setting{Name: lowerASCII(s.text(0)), If: local})
	}
}

// Function is what the source of a PostgreSQL function says.
type Function struct {
	// Effect is Joins or Writes for what a read-only transaction would let through, and otherwise Reads.
	Effect Effect
	// HidesRefusal says that it catches the error with which a read-only
	// transaction refuses a write. Run in one, it would report success.
	HidesRefusal bool
	// ChangesConnection and Calls are as in [Query], but a [Lock] counts as a change.
	ChangesConnection bool
	Calls             []string
}

// PostgresFunction reads the source of a function in SQL or PL/pgSQL.
func PostgresFunction(source string) (f Function) {
	var q Query
	catches, dynamic := false, strings.Contains(lowerASCII(source), "execute")
	for s := range postgres.statements(source) {
		q.addCalls(s)
		for i, t := range s {
			switch {
			case i == 0 || s.is(i-1, "begin", "then", "else", "loop"): // A statement starts here.
				q.addConnectionState(s[i:])
				if s.is(i, "notify", "lock") {
					f.Effect = max(f.Effect, Joins)
				}
			case t.kind == literal && dynamic:
				q.ChangesConnection = q.ChangesConnection || Postgres(t.text).ChangesConnection
			}
			f.Effect = max(f.Effect, allowedReadOnly[s.word(i)])
			catches = catches || s.is(i, "exception") && s.is(i+1, "when")
			refusal := s.is(i, "others", "read_only_sql_transaction", "invalid_transaction_state") ||
				s.is(i-1, "sqlstate") && strings.HasPrefix(t.text, "25")
			f.HidesRefusal = f.HidesRefusal || catches && refusal
		}
	}
	f.ChangesConnection, f.Calls = q.ChangesConnection || q.Lock != NoLock, q.Calls
	if f.ChangesConnection {
		f.Effect = max(f.Effect, Joins)
	}
	return f
}

// Package sqltext is every look that idemkit takes at the text of an app's SQL.
// Its functions are pure. They split the text into tokens but parse no grammar,
// so what the words cannot settle is left for the database to decide.
package sqltext

// Effect is what a query does, as far as choosing its connection is concerned. Of
// several statements in one query, the highest counts.
type Effect uint8

const (
	// Reads changes nothing.
	Reads Effect = iota
	// MayWrite is for the database to decide.
	MayWrite
	// StaysOnPool concerns the caller's own connection, and cannot change what a
	// transaction reads or writes: an advisory lock, or a pragma that only tunes.
	StaysOnPool
	// Joins belongs in the request's transaction, though a read-only one may allow
	// it: a lock that lasts for the transaction, or a setting for later statements.
	Joins
	// Writes changes data.
	Writes
	// MovesSavepoint is SAVEPOINT or RELEASE.
	MovesSavepoint
	// RollsBackTo is ROLLBACK TO.
	RollsBackTo
	// Controls begins or ends a transaction.
	Controls
)

// Query is what the text of a query says.
type Query struct {
	Effect Effect
	// Statements counts those that are not empty.
	Statements int
	// ChangesConnection says that the query leaves something on its connection
	// that outlasts a transaction, such as a setting or a temporary table.
	ChangesConnection bool
	// Savepoints are the statements that name one.
	Savepoints []Savepoint

	// Pragmas are those of SQLite's that set something on the connection.
	Pragmas []Pragma
	// Attaches is SQLite's ATTACH or DETACH.
	Attaches bool

	// Settings are those of PostgreSQL's that concern the transaction.
	Settings []Setting
	Lock     Lock
	// Calls are the names that PostgreSQL may take for functions.
	Calls []string
}

// Savepoint is a statement that names one. Both fields are in lower case.
type Savepoint struct {
	// Verb is "savepoint", "release" or "rollback".
	Verb, Name string
}

// Pragma is one that is given a value. Both are in lower case.
type Pragma struct {
	Name, Value string
	// Tunes says that no statement's result depends on it.
	Tunes bool
}

// Setting is one that a query changes for its transaction alone, or one of [Transaction],
// [Defaults] and [All].
type Setting struct {
	// Name is in lower case, or is an argument's placeholder, such as $1.
	Name string
	// If is the placeholder of an argument, if that decides whether the change is local.
	If string
}

// The names that stand for several settings.
const (
	Transaction = "transaction"         // SET TRANSACTION, and the settings that start so
	Defaults    = "default_transaction" // SET SESSION CHARACTERISTICS, and the settings that start so
	All         = "all"                 // RESET ALL
)

// Lock is how a query uses PostgreSQL's advisory locks of the session.
type Lock uint8

const (
	// NoLock takes and frees none.
	NoLock Lock = iota
	// LockAlone reads no table.
	LockAlone
	// LockAmongRows also has a FROM.
	LockAmongRows
)

func (q *Query) raise(effect Effect) { q.Effect = max(q.Effect, effect) }

// addCommon notes what both databases spell alike.
func (q *Query) addCommon(s statement) {
	q.Statements++
	switch s.word(0) {
	case "insert", "update", "delete", "merge", "replace", "create", "alter", "drop", "truncate":
		q.raise(Writes)
	case "with":
		for i := range s {
			if s.is(i, "(", ")") && s.is(i+1, "insert", "update", "delete", "merge") {
				q.raise(Writes)
			}
		}
	case "savepoint", "release":
		q.addSavepoint(s, MovesSavepoint)
	case "begin", "start", "commit", "end", "abort":
		q.raise(Controls)
	case "rollback":
		if s.is(1, "to") || s.is(1, "work", "transaction") && s.is(2, "to") {
			q.addSavepoint(s, RollsBackTo)
		} else {
			q.raise(Controls)
		}
	}
}

func (q *Query) addSavepoint(s statement, effect Effect) {
	q.raise(effect)
	q.Savepoints = append(q.Savepoints, Savepoint{s.word(0), lowerASCII(s.text(len(s) - 1))})
}

package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/idemkit/idemkit/core"
)

// Effect is what a statement does, as far as routing it is concerned. Of several
// statements in one query, the highest counts.
type Effect uint8

const (
	// Reads changes nothing.
	Reads Effect = iota
	// MayWrite is for the database to decide.
	MayWrite
	// LocksConnection takes or frees a lock that belongs to a connection, not to a transaction.
	LocksConnection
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

// ErrWouldWrite comes from a statement that was allowed only to read. It has had no effect.
var ErrWouldWrite = errors.New("idemkit: cannot write in a read-only transaction")

// Dialect is what JoinedDB needs to know of a database.
type Dialect struct {
	// Classify tells the effect of a query from its text.
	Classify func(query string) Effect
	// Ask turns MayWrite into Reads or Writes without running the query. Where it
	// is nil, the query runs read-only, and the database refuses a write.
	Ask func(ctx context.Context, conn Conn, query string) (Effect, error)
	// Conceals, if set, reports whether a query might catch that refusal, and so
	// lose its write unseen. Such a query counts as a write.
	Conceals func(ctx context.Context, db core.DBTX, query string) (bool, error)
	// Shield returns the commands that keep a failure from harming the transaction.
	Shield func(Hazards) Shield
	// Isolate gives the transaction on conn at least this level, or fails. fresh
	// says that it has run no statement.
	Isolate func(ctx context.Context, conn Conn, level sql.IsolationLevel, fresh bool) error
	// Remote says that even a SAVEPOINT may hang, and so needs the session's limit.
	Remote bool
	// FailureAborts says that on a pool, a failed statement spoils its [sql.Tx].
	FailureAborts bool
}

// Hazards describes a statement that is about to run in a session.
type Hazards struct {
	Effect   Effect
	ReadOnly bool
	// Timeout is what is left of the statement's own deadline, or zero.
	Timeout time.Duration
	// Limit is the session's.
	Limit time.Duration
}

// Shield is run around a statement: Before, and then Keep or, on a failure, Undo.
// The zero value runs nothing, and lets a deadline interrupt a read.
type Shield struct{ Before, Keep, Undo string }

// SQLState returns the code that a PostgreSQL driver put in err, or "".
func SQLState(err error) string {
	if e, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok {
		return e.SQLState()
	}
	return ""
}

// RefusedWrite reports whether err refuses a write in a read-only transaction.
func RefusedWrite(err error) bool {
	return err != nil && (errors.Is(err, ErrWouldWrite) || SQLState(err) == "25006")
}

// FirstWord returns the letters that code opens with, in upper case, and the rest.
func FirstWord(code string) (word, rest string) {
	code = strings.TrimLeft(code, " \t\r\n\f\v")
	end := 0
	for end < len(code) && 'a' <= code[end]|0x20 && code[end]|0x20 <= 'z' {
		end++
	}
	return strings.ToUpper(code[:end]), code[end:]
}

// TransactionEffect returns the effect of a statement, split by [FirstWord], that
// acts on a transaction or a savepoint. For any other it reports false.
func TransactionEffect(word, rest string) (Effect, bool) {
	switch word {
	case "SAVEPOINT", "RELEASE":
		return MovesSavepoint, true
	case "BEGIN", "START", "COMMIT", "END", "ABORT":
		return Controls, true
	case "PREPARE":
		word, _ = FirstWord(rest)
		return Controls, word == "TRANSACTION"
	case "ROLLBACK":
		if word, rest = FirstWord(rest); word == "WORK" || word == "TRANSACTION" {
			word, _ = FirstWord(rest)
		}
		if word == "TO" {
			return RollsBackTo, true
		}
		return Controls, true
	}
	return 0, false
}

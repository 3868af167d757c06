// Package sqltext is every look that idemkit takes at the text of an app's SQL.
package sqltext

import "strings"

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

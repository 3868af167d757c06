package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/sqltx"
)

// ask tells whether a single statement reads or writes, without running it.
func ask(ctx context.Context, conn sqltx.Conn, statement string) (sqltext.Effect, error) {
	switch sqltext.SQLiteVerb(statement) {
	case "select", "values", "explain":
		return sqltext.Reads, nil
	case "pragma":
		return askOfPragma(ctx, conn, statement)
	}
	return sqltext.Writes, nil
}

// askOfPragma looks through the program that SQLite compiles for a pragma, as
// sqlite3_stmt_readonly does; only go-sqlite3 lets us call that. A pragma that
// changes a setting of the connection takes effect as it is compiled.
func askOfPragma(ctx context.Context, conn sqltx.Conn, pragma string) (sqltext.Effect, error) {
	program, err := conn.QueryContext(ctx, "EXPLAIN "+pragma, nil)
	if err != nil {
		return 0, err
	}
	defer program.Close()
	const opcode, p2 = 1, 3 // the columns; see https://sqlite.org/opcode.html
	instruction := make([]driver.Value, len(program.Columns()))
	for {
		if err := program.Next(instruction); errors.Is(err, io.EOF) {
			return sqltext.Reads, nil
		} else if err != nil {
			return 0, err
		}
		switch instruction[opcode] {
		case "Checkpoint", "JournalMode", "SqlExec":
			return sqltext.Writes, nil
		case "Transaction":
			if instruction[p2] != int64(0) {
				return sqltext.Writes, nil
			}
		}
	}
}

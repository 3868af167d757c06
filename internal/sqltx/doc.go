// Package sqltx is a request's transaction as database/sql sees it, for both SQL
// stores. "Request" stands here for any [txctx.Work]: a step, a Do or a job too.
// It keeps three rules:
//
//  1. The statements that belong to a request, by context or by goroutine, are one
//     transaction on one connection.
//  2. It serves the list in docs/reference/transactions.md. Anything else that it can
//     see fails with an error that names the fix. It never repeats a statement.
//  3. Nothing that a request does to a connection reaches another request, or the store.
//
// JoinedDB is a database/sql driver with no connections of its own. A statement
// enters at conn.go, and route.go says where it belongs:
//
//	JoinedDB --> conn --+--> the store's ordinary pool (pool.go)
//	                    '--> the request's Session (session.go) --> statement.go --> the driver
//	core.Tx, pgxtx ------------^
//
// An app's own BeginTx inside a request is a savepoint (innertx.go), and beside.go
// is for the statements that run while one is open.
package sqltx

// Package sqltx is a request's transaction as database/sql sees it, for both SQL
// stores. "Request" stands here for any [txctx.Work]: a step, a Do or a job too.
// It keeps three rules:
//
//  1. The statements that carry a request's context are one transaction, on one connection.
//  2. Where that differs from a pool, a statement behaves as on a pool, or fails at
//     once with an error that names the fix.
//  3. Nothing that a request does to a connection reaches another request, or the store.
//
// JoinedDB is a database/sql driver with no connections of its own. A statement
// enters at conn.go, and route.go says where its context belongs:
//
//	JoinedDB --> conn --+--> the store's ordinary pool (pool.go)
//	                    '--> the request's Session (session.go) --> statement.go --> the driver
//	core.Tx, pgxtx ------------^
//
// An app's own BeginTx inside a request is a savepoint (innertx.go), and beside.go
// is for the statements that run while one is open.
package sqltx

// Package core is idemkit's state machine. It makes a write safe to retry: the
// handler runs once for an Idempotency-Key, and every retry gets its answer.
//
// Build an [Engine] from a [Store] and a [Policy], and give it to the adapter
// for your router:
//
//	store, err := sqlitestore.Open("app.db", sqlitestore.Options{})
//	engine, err := core.New(core.Config{Store: store, Policy: core.Rumo()})
//	router.Use(idemgin.New(engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
//
// Inside a handler, [Key] and [Rerun] describe the request, and [Tx] gives the
// transaction that commits together with the response. Outside the middleware,
// [Result] tells what happened.
package core

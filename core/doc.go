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
// Inside a handler, [Tx] gives the transaction that commits together with the
// response, and [Step] carries the guarantee to a call such as a card charge.
// [Do] gives all of that to work that is not an HTTP request. A [Job] is
// work that [Engine.Finish] completes if the client never retries. Outside the
// middleware, [Result] tells what happened.
package core

// Package core makes a write safe to retry. A client sends a request again with
// the same Idempotency-Key, and gets the first answer; the work happens once, even
// if the server is killed in the middle of it.
//
// Most programs need only the first two sections below. The guide, in the module's
// docs/guide folder, has whole programs.
//
// # The middleware
//
// Build an [Engine] on a [Store], and give it to the adapter for your router:
//
//	store, err := sqlitestore.Open("app.db", sqlitestore.Options{})
//	engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second})
//	router.Use(idemgin.New(engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
//
// The engine claims the key, runs the handler, and stores the response before it
// sends that. A retry gets the stored response. A duplicate that comes while the
// first still runs waits for [Config.Wait], and a different request with the same
// key is refused. Each key belongs to a scope, which is the caller's identity.
//
// A [Policy] says which methods take a key, how requests are compared, and which
// statuses are stored. The default, [IETF], stores no 5xx, so the retry of a
// failure runs the handler again. If the process dies in the handler, the retry gets
// 409, since nobody knows what that wrote.
//
// # Writing to the database
//
// With [Config.Atomic], the handler's writes and the stored response are one commit,
// so no crash can come between them. [Tx] returns that transaction:
//
//	tx, err := core.Tx(ctx)
//	_, err = tx.ExecContext(ctx, `INSERT INTO orders (item) VALUES ($1)`, item)
//
// Here and below, ctx is the request's context. The transaction commits if the
// status is below 400, unless the handler calls [Discard].
//
// An app that already has a *sql.DB or an ORM takes the store's JoinedDB in place of
// its pool: each statement then joins the request's transaction. [Outside]
// keeps a statement out of that, and [AfterCommit] puts off waking a worker until
// the rows can be read.
//
// # Calling another service
//
// No transaction covers a card charge. A [Step] stores its result as soon as it
// ends, so a later attempt skips it. If it is cut short, it runs again with the same
// key, which the provider uses to charge only once:
//
//	payment, err := core.Step(ctx, "charge", func(ctx context.Context, key string) (Payment, error) {
//		return provider.Charge(ctx, key, cart)
//	})
//
// Steps resume only if the client retries, and a closed browser tab never does. So
// put a payment's steps in a [Job], which has a name and a stored input.
// [Engine.Finish] then completes it with no client:
//
//	checkout := core.NewJob(engine, "checkout", func(ctx context.Context, cart Cart) (Order, error) {
//		// the steps, and then the order's row
//	})
//	go engine.Finish(ctx)
//
//	order, err := checkout.Run(r.Context(), cart) // in the handler
//
// [Job.Queue] runs a job once the transaction has committed, as for a receipt. A job
// is parked for a person if it has not succeeded after [Config.FinishWithin], if it
// returns [Park], or if a deploy has changed the steps that it began.
//
// # Work that is not an HTTP request
//
// [Do] runs a function once for a key, such as the id of a queue's message or of a
// webhook's event. Transactions, steps and jobs all work inside it.
//
// # In production
//
// [Config.Observe] gets an [Event] for each request, and [Result] gives that to
// outer middleware. [Config.Secrets] encrypts what is stored. [Engine.Lookup] and
// [Engine.Withdraw] serve a client that has lost its answer. [Admin], the page in package
// idemadmin and the idemkit command let an operator list, retry, cancel and erase.
//
// # Testing
//
// [github.com/idemkit/idemkit/core/memstore] is a store in memory, and
// [github.com/idemkit/idemkit/core/steptest] stops work after a step, as a
// crash would. [github.com/idemkit/idemkit/core/storetest] checks a [Store] of
// your own.
package core

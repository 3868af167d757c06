// Package contexts has two kinds of context that package context lacks.
package contexts

import "context"

// Failing returns a context that is already done, and whose Err is err. It makes
// database/sql refuse a statement with err: there is no other way into a *sql.Row.
func Failing(err error) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return withErr{ctx, err}
}

type withErr struct {
	context.Context
	err error
}

func (c withErr) Err() error { return c.err }

// Rejoin returns a context with the cancellation of outer, and the values of
// inner before those of outer.
func Rejoin(outer, inner context.Context) context.Context {
	return rejoined{outer, context.WithoutCancel(inner)}
}

type rejoined struct {
	context.Context
	inner context.Context
}

func (r rejoined) Value(key any) any {
	if v := r.inner.Value(key); v != nil {
		return v
	}
	return r.Context.Value(key)
}

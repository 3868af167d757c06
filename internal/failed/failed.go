// Package failed makes database/sql refuse a statement with an error of our
// choosing. There is no other way to put one into a *sql.Row.
package failed

import "context"

// Context returns a context that is already done, and whose Err is err.
func Context(err error) context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return withErr{ctx, err}
}

type withErr struct {
	context.Context
	err error
}

func (c withErr) Err() error { return c.err }

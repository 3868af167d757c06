package txctx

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

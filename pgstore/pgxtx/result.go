package pgxtx

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var (
	errBusy   = errors.New("pgxtx: the transaction is busy: close its rows or batch results before the next statement")
	errClosed = errors.New("pgxtx: these results are closed")
)

// result is rows or a batch, which read from the connection until they are closed.
// After that they must not touch it, as it may be serving another request.
type result struct {
	mu    sync.Mutex
	close func() error // nil once it has been called
	err   error
}

// Yield implements sqltx.OpenResult.
func (r *result) Yield() error {
	if !r.mu.TryLock() { // The caller may be a callback of these very results.
		return errBusy
	}
	defer r.mu.Unlock()
	if r.close != nil {
		return errBusy
	}
	return nil
}

// Abort implements sqltx.OpenResult.
func (r *result) Abort(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.close == nil {
		return nil
	}
	err := r.finish()
	r.err = cause
	return err
}

func (r *result) finish() error {
	if r.close != nil {
		r.err, r.close = r.close(), nil
	}
	return r.err
}

// read runs call unless the result is closed.
func (r *result) read(call func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.close == nil {
		return cmp.Or(r.err, errClosed)
	}
	return call()
}

// rows are a query's, or those of one query of a batch.
type rows struct {
	pgx.Rows
	*result
	// owner says that the result is theirs alone, and ends with them.
	owner bool
}

func failedRows(err error) pgx.Rows {
	return &rows{Rows: pgx.RowsFromResultReader(nil, nil), result: &result{err: err}}
}

func (r *rows) Next() (more bool) {
	_ = r.read(func() error {
		if more = r.Rows.Next(); !more && r.owner {
			return r.finish()
		}
		return nil
	}) // Err reports it.
	return more
}

func (r *rows) Close() {
	_ = r.read(func() error {
		if r.Rows.Close(); r.owner {
			return r.finish()
		}
		return nil
	})
}

func (r *rows) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.Rows.Err(), r.err)
}

func (r *rows) Scan(dest ...any) error {
	return r.read(func() error {
		err := r.Rows.Scan(dest...)
		if err != nil && r.owner { // pgx has closed them.
			_ = r.finish()
		}
		return err
	})
}

func (r *rows) Values() (values []any, err error) {
	err = r.read(func() (err error) { values, err = r.Rows.Values(); return err })
	return values, err
}

// RawValues and FieldDescriptions copy, because pgx's are in the connection's buffers.
func (r *rows) RawValues() (values [][]byte) {
	_ = r.read(func() error {
		for _, value := range r.Rows.RawValues() {
			values = append(values, slices.Clone(value))
		}
		return nil
	})
	return values
}

func (r *rows) FieldDescriptions() (fields []pgconn.FieldDescription) {
	_ = r.read(func() error { fields = slices.Clone(r.Rows.FieldDescriptions()); return nil })
	return fields
}

type row struct{ rows pgx.Rows }

func (r row) Scan(dest ...any) error {
	defer r.rows.Close()
	if !r.rows.Next() {
		return cmp.Or(r.rows.Err(), pgx.ErrNoRows)
	}
	err := r.rows.Scan(dest...)
	r.rows.Close()
	return cmp.Or(err, r.rows.Err())
}

type batch struct {
	pgx.BatchResults
	*result
}

func (b *batch) Exec() (tag pgconn.CommandTag, err error) {
	err = b.read(func() (err error) { tag, err = b.BatchResults.Exec(); return err })
	return tag, err
}

func (b *batch) Query() (pgx.Rows, error) {
	var inner pgx.Rows
	if err := b.read(func() (err error) { inner, err = b.BatchResults.Query(); return err }); err != nil {
		return failedRows(err), err
	}
	return &rows{Rows: inner, result: b.result}, nil
}

func (b *batch) QueryRow() pgx.Row {
	r, _ := b.Query() // The rows hold the error too.
	return row{r}
}

// Tx is the transaction that a batch began. Ours begin none, because a BEGIN is refused.
func (*batch) Tx() pgx.Tx { return nil }

func (b *batch) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.finish()
}

package sqltx

import (
	"bytes"
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"slices"
	"sync"
)

// rows is a result that can be told to get off its connection: it then reads the
// rest into memory. So another statement can run while it is open, and cannot
// change what it holds. It is safe for concurrent use.
type rows struct {
	names   []string
	dialect *Dialect
	ctx     context.Context // the statement's, which some drivers do not check between rows
	current []driver.Value  //nolint:unused // the row being scanned, in rows_go127.go

	mu      sync.Mutex
	source  driver.Rows // nil once it has ended
	end     func(error) error
	columns []column
	held    [][]driver.Value
	err     error // what follows the rows that are held
}

// newRows returns the rows of source. Once it has closed source it calls end,
// with any error of the statement, and reports what end returns.
func newRows(source driver.Rows, dialect *Dialect, end func(error) error) *rows {
	return &rows{names: slices.Clone(source.Columns()), dialect: dialect, ctx: context.Background(), source: source, end: end}
}

// ReadAll reads source to its end and closes it. It returns the same rows from
// memory, or the statement's error.
func ReadAll(source driver.Rows, dialect *Dialect) (driver.Rows, error) {
	all := newRows(source, dialect, func(err error) error { return err })
	if err := all.readAhead(math.MaxInt); err != nil {
		return nil, err
	}
	return all, nil
}

// readAhead reads until it holds limit rows, and returns any error of the statement so far.
func (r *rows) readAhead(limit int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepColumns()
	for r.source != nil && len(r.held) < limit {
		if row := make([]driver.Value, len(r.names)); r.read(row) {
			r.held = append(r.held, row)
		}
	}
	return r.err
}

// keepColumns notes the column types, which the source knows only while it is open.
func (r *rows) keepColumns() {
	if r.columns == nil && r.source != nil {
		r.columns = describe(r.source)
	}
}

// ended reports whether the rows no longer need their connection.
func (r *rows) ended() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source == nil
}

// Yield implements [OpenResult]. An error of the statement is kept for whoever reads the rows.
func (r *rows) Yield() error {
	_ = r.readAhead(math.MaxInt)
	return nil
}

// Abort implements [OpenResult].
func (r *rows) Abort(cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.source == nil {
		return nil
	}
	r.finish(nil)
	err := r.err
	r.err = cause
	return err
}

// read gets a row from the source, or ends it.
func (r *rows) read(row []driver.Value) bool {
	err := r.ctx.Err()
	if err == nil {
		err = r.source.Next(row)
	}
	if errors.Is(err, io.EOF) {
		r.finish(nil)
	} else if err != nil {
		r.finish(err)
	}
	for i, v := range row {
		if b, ok := v.([]byte); ok { // The driver may reuse it for the next row.
			row[i] = bytes.Clone(b)
		}
	}
	return r.source != nil
}

func (r *rows) finish(err error) {
	err = cmp.Or(err, r.source.Close())
	r.source, r.err = nil, r.end(err)
}

// Columns implements [driver.Rows].
func (r *rows) Columns() []string { return r.names }

// Next implements [driver.Rows].
func (r *rows) Next(dest []driver.Value) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.held) > 0 {
		copy(dest, r.held[0])
		r.held[0], r.held = nil, r.held[1:]
		return nil
	}
	if r.source != nil && r.read(dest) {
		return nil
	}
	return cmp.Or(r.err, io.EOF)
}

// Close implements [driver.Rows].
func (r *rows) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = nil
	if r.source != nil {
		r.finish(nil)
	}
	if errors.Is(r.err, ErrEnded) {
		return nil
	}
	return r.err
}

package sqltx

import (
	"bytes"
	"cmp"
	"database/sql/driver"
	"errors"
	"io"
	"math"
	"reflect"
	"slices"
	"sync"
)

// Rows is rows that can be told to get off their connection: it then reads the
// rest into memory. So another statement can run while they are open, and cannot
// change what they hold. It is safe for concurrent use.
type Rows struct {
	names []string

	mu      sync.Mutex
	source  driver.Rows // nil once it has ended
	end     func(error) error
	columns []Column
	held    [][]driver.Value
	err     error // what follows the rows that are held
}

// Column is the type of a result's column, which ORMs read to scan into maps.
type Column struct {
	DatabaseType             string
	ScanType                 reflect.Type
	Length, Precision, Scale int64
	Nullable                 bool
	// Whether the driver knows each of those.
	HasLength, HasPrecision, HasNullable bool
}

// NewRows returns the rows of source. Once it has closed source it calls end,
// with any error of the statement, and reports what end returns.
func NewRows(source driver.Rows, end func(error) error) *Rows {
	return &Rows{names: slices.Clone(source.Columns()), source: source, end: end}
}

// Fill reads ahead until it holds limit rows, and returns any error of the statement so far.
func (r *Rows) Fill(limit int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.describe()
	for r.source != nil && len(r.held) < limit {
		if row := make([]driver.Value, len(r.names)); r.read(row) {
			r.held = append(r.held, row)
		}
	}
	return r.err
}

// Ended reports whether the rows no longer need their connection.
func (r *Rows) Ended() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.source == nil
}

// Yield implements [Reader]. An error of the statement is kept for whoever reads the rows.
func (r *Rows) Yield() error {
	_ = r.Fill(math.MaxInt)
	return nil
}

// Abort implements [Reader].
func (r *Rows) Abort(cause error) error {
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
func (r *Rows) read(row []driver.Value) bool {
	if err := r.source.Next(row); errors.Is(err, io.EOF) {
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

func (r *Rows) finish(err error) {
	err = cmp.Or(err, r.source.Close())
	r.source, r.err = nil, r.end(err)
}

// Columns implements [driver.Rows].
func (r *Rows) Columns() []string { return r.names }

// Next implements [driver.Rows].
func (r *Rows) Next(dest []driver.Value) error {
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
func (r *Rows) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held = nil; r.source != nil {
		r.finish(nil)
	}
	if errors.Is(r.err, ErrEnded) {
		return nil
	}
	return r.err
}

// describe notes the column types, which the source knows only while it is open.
func (r *Rows) describe() {
	if r.columns != nil || r.source == nil {
		return
	}
	if described, ok := r.source.(interface{ Describe() []Column }); ok {
		r.columns = described.Describe()
		return
	}
	r.columns = make([]Column, len(r.names))
	for i := range r.columns {
		c := &r.columns[i]
		if t, ok := r.source.(driver.RowsColumnTypeDatabaseTypeName); ok {
			c.DatabaseType = t.ColumnTypeDatabaseTypeName(i)
		}
		if t, ok := r.source.(driver.RowsColumnTypeScanType); ok {
			c.ScanType = t.ColumnTypeScanType(i)
		}
		if t, ok := r.source.(driver.RowsColumnTypeLength); ok {
			c.Length, c.HasLength = t.ColumnTypeLength(i)
		}
		if t, ok := r.source.(driver.RowsColumnTypePrecisionScale); ok {
			c.Precision, c.Scale, c.HasPrecision = t.ColumnTypePrecisionScale(i)
		}
		if t, ok := r.source.(driver.RowsColumnTypeNullable); ok {
			c.Nullable, c.HasNullable = t.ColumnTypeNullable(i)
		}
	}
}

func (r *Rows) column(i int) Column {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.describe(); i < len(r.columns) {
		return r.columns[i]
	}
	return Column{}
}

// ColumnTypeDatabaseTypeName implements [driver.RowsColumnTypeDatabaseTypeName].
func (r *Rows) ColumnTypeDatabaseTypeName(i int) string { return r.column(i).DatabaseType }

// ColumnTypeScanType implements [driver.RowsColumnTypeScanType].
func (r *Rows) ColumnTypeScanType(i int) reflect.Type {
	return cmp.Or(r.column(i).ScanType, reflect.TypeFor[any]())
}

// ColumnTypeLength implements [driver.RowsColumnTypeLength].
func (r *Rows) ColumnTypeLength(i int) (length int64, ok bool) {
	c := r.column(i)
	return c.Length, c.HasLength
}

// ColumnTypePrecisionScale implements [driver.RowsColumnTypePrecisionScale].
func (r *Rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	c := r.column(i)
	return c.Precision, c.Scale, c.HasPrecision
}

// ColumnTypeNullable implements [driver.RowsColumnTypeNullable].
func (r *Rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	c := r.column(i)
	return c.Nullable, c.HasNullable
}

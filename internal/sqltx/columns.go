package sqltx

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"io"
	"reflect"
)

// column is the type of a result's column, which ORMs read to scan into maps.
type column struct {
	databaseType             string
	scanType                 reflect.Type
	length, precision, scale int64
	nullable                 bool
	// Whether the driver knows each of those.
	hasLength, hasPrecision, hasNullable bool
}

// describe returns the column types of rows that are open.
func describe(source driver.Rows) []column {
	columns := make([]column, len(source.Columns()))
	if pooled, ok := source.(*poolRows); ok {
		types, _ := pooled.ColumnTypes() // Next reports the error.
		for i, t := range types {
			c := &columns[i]
			c.databaseType, c.scanType = t.DatabaseTypeName(), t.ScanType()
			c.length, c.hasLength = t.Length()
			c.precision, c.scale, c.hasPrecision = t.DecimalSize()
			c.nullable, c.hasNullable = t.Nullable()
		}
		return columns
	}
	for i := range columns {
		c := &columns[i]
		c.scanType = reflect.TypeFor[any]()
		if t, ok := source.(driver.RowsColumnTypeDatabaseTypeName); ok {
			c.databaseType = t.ColumnTypeDatabaseTypeName(i)
		}
		if t, ok := source.(driver.RowsColumnTypeScanType); ok {
			c.scanType = t.ColumnTypeScanType(i)
		}
		if t, ok := source.(driver.RowsColumnTypeLength); ok {
			c.length, c.hasLength = t.ColumnTypeLength(i)
		}
		if t, ok := source.(driver.RowsColumnTypePrecisionScale); ok {
			c.precision, c.scale, c.hasPrecision = t.ColumnTypePrecisionScale(i)
		}
		if t, ok := source.(driver.RowsColumnTypeNullable); ok {
			c.nullable, c.hasNullable = t.ColumnTypeNullable(i)
		}
	}
	return columns
}

func (r *rows) column(i int) column {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepColumns()
	if i < len(r.columns) {
		return r.columns[i]
	}
	return column{scanType: reflect.TypeFor[any]()}
}

// These five implement the optional interfaces of [driver.Rows].

func (r *rows) ColumnTypeDatabaseTypeName(i int) string { return r.column(i).databaseType }

func (r *rows) ColumnTypeScanType(i int) reflect.Type {
	return r.column(i).scanType
}

func (r *rows) ColumnTypeLength(i int) (length int64, ok bool) {
	c := r.column(i)
	return c.length, c.hasLength
}

func (r *rows) ColumnTypePrecisionScale(i int) (precision, scale int64, ok bool) {
	c := r.column(i)
	return c.precision, c.scale, c.hasPrecision
}

func (r *rows) ColumnTypeNullable(i int) (nullable, ok bool) {
	c := r.column(i)
	return c.nullable, c.hasNullable
}

// poolRows makes a driver's rows of the ordinary pool's.
type poolRows struct {
	*sql.Rows
	names   []string
	targets []any
}

func (r *poolRows) Columns() []string { return r.names }

func (r *poolRows) Next(dest []driver.Value) error {
	if !r.Rows.Next() {
		return cmp.Or(r.Err(), io.EOF)
	}
	r.targets = r.targets[:0]
	for i := range dest {
		r.targets = append(r.targets, (*any)(&dest[i]))
	}
	return r.Scan(r.targets...)
}

//go:build go1.27

package sqltx

import (
	"database/sql"
	"database/sql/driver"
)

// From Go 1.27 a driver may scan into types of its own, as pgx does for arrays.
// It does so from its connection's buffer, which our rows may have left by then,
// so the dialect converts the value that we hold.
var _ driver.RowsColumnScanner = (*rows)(nil)

func (r *rows) NextRow() error {
	if r.current == nil {
		r.current = make([]driver.Value, len(r.names))
	}
	return r.Next(r.current)
}

func (r *rows) ScanColumn(scan driver.ScanContext, i int, dest any) error {
	if server := r.dialect.Server; server != nil {
		if handled, err := server.Convert(r.column(i).databaseType, r.current[i], dest); handled {
			return err
		}
	}
	return sql.ConvertAssign(scan, dest, r.current[i])
}

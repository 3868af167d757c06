package sqltx

import (
	"database/sql/driver"
	"math"
)

// ReadAll reads source to its end and closes it. It returns the same rows from
// memory, or the statement's error.
func ReadAll(source driver.Rows, dialect *Dialect) (driver.Rows, error) {
	all := newRows(source, dialect, func(err error) error { return err })
	if err := all.readAhead(math.MaxInt); err != nil {
		return nil, err
	}
	return all, nil
}

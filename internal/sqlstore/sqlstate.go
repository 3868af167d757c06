package sqlstore

import "errors"

// SQLState returns the code that a PostgreSQL driver put in err, or "".
func SQLState(err error) string {
	if e, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok {
		return e.SQLState()
	}
	return ""
}

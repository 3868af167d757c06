//go:build go1.27

package pgstore

import (
	"database/sql"
	"database/sql/driver"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

func init() { dialect.Server.Convert = convert }

// A type map caches its plans, and is not safe for concurrent use.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// convert scans the text of an array, a range, JSON or the like as pgx's own rows do.
func convert(databaseType string, value driver.Value, dest any) (handled bool, err error) {
	var text []byte
	switch v := value.(type) {
	case nil:
	case string:
		text = append([]byte{}, v...)
	case []byte:
		text = v
	default:
		return false, nil
	}
	if !needsTypeMap(reflect.TypeOf(dest)) {
		return false, nil
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	var oid uint32 // For a type of the app's own, pgtype goes by that of dest.
	if known, ok := types.TypeForName(strings.ToLower(databaseType)); ok {
		oid = known.OID
	}
	return true, types.Scan(oid, pgtype.TextFormatCode, text, dest)
}

// needsTypeMap reports whether database/sql has no way of its own to scan into t.
func needsTypeMap(t reflect.Type) bool {
	for ; t != nil && t.Kind() == reflect.Pointer; t = t.Elem() {
		if t.Implements(reflect.TypeFor[sql.Scanner]()) {
			return false
		}
	}
	switch {
	case t == nil:
		return false
	case t.Kind() == reflect.Slice:
		return t.Elem().Kind() != reflect.Uint8
	case t.Kind() == reflect.Struct:
		return !t.ConvertibleTo(reflect.TypeFor[time.Time]())
	}
	return t.Kind() == reflect.Array || t.Kind() == reflect.Map
}

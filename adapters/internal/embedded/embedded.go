// Package embedded sees through wrappers that have no Unwrap method.
package embedded

import "reflect"

// Field returns the exported field of this name, if wrapper is a struct, or points to
// one, that has such a field with a T or nil in it.
func Field[T any](wrapper T, name string) (inner T, ok bool) {
	v := reflect.Indirect(reflect.ValueOf(wrapper))
	if v.Kind() != reflect.Struct {
		return inner, false
	}
	if field, found := v.Type().FieldByName(name); found {
		if v, err := v.FieldByIndexErr(field.Index); err == nil && v.CanInterface() {
			inner, ok = v.Interface().(T)
			return inner, ok || v.IsZero()
		}
	}
	return inner, false
}

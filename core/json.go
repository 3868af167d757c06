package core

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// This file is how results and inputs become JSON, and come back.

var errTooLarge = errors.New("is past Config.MaxResponseBytes: make it smaller, such as an id")

// roundTrip returns a value as a later attempt will see it, and as it is stored.
// what names the value in an error.
func roundTrip[T any](what string, value T, limit int64) (decoded T, encoded []byte, err error) {
	if encoded, err = json.Marshal(&value); err != nil {
		return decoded, nil, fmt.Errorf("the %s does not encode as JSON: %w", what, err)
	}
	if int64(len(encoded)) > limit {
		return decoded, nil, fmt.Errorf("the %s %w", what, errTooLarge)
	}
	if decoded, err = decode[T](encoded); err != nil {
		return decoded, nil, fmt.Errorf("the %s does not decode from its own JSON: %w", what, err)
	}
	// A MarshalJSON method may write members that nothing reads. They are not stored, or
	// a later attempt would take them for lost.
	if _, lost := lostMember(encoded, decoded); lost {
		encoded, _ = json.Marshal(&decoded) // lostMember has just done the same
	}
	return decoded, encoded, nil
}

// decode is [json.Unmarshal], except where that would put an integer into an
// interface as a float64 with other digits. Such an integer is a [json.Number].
func decode[T any](encoded []byte) (value T, err error) {
	if !hasLongNumber(encoded) {
		err = json.Unmarshal(encoded, &value)
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	if err = decoder.Decode(&value); err == nil {
		restoreFloats(reflect.ValueOf(&value).Elem())
	}
	return value, err
}

// exactDigits is how many digits of an integer a float64 always keeps.
const exactDigits = 15

// hasLongNumber reports whether valid JSON has a longer run of digits outside its strings.
func hasLongNumber(encoded []byte) bool {
	digits, inString := 0, false
	for i := 0; i < len(encoded) && digits <= exactDigits; i++ {
		switch c := encoded[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && '0' <= c && c <= '9':
			digits++
		default:
			digits = 0
		}
	}
	return digits > exactDigits
}

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

// restoreFloats makes a float64 of each number that the decoder has put into an
// interface within v, unless that would change an integer's digits.
func restoreFloats(v reflect.Value) {
	if reflect.PointerTo(v.Type()).Implements(unmarshaler) {
		return // It has decoded itself.
	}
	switch v.Kind() {
	case reflect.Interface:
		number, isNumber := v.Interface().(json.Number)
		if float, fits := asFloat(number); isNumber && fits {
			v.Set(reflect.ValueOf(float))
		} else if !v.IsNil() {
			restoreFloats(v.Elem())
		}
	case reflect.Pointer:
		if !v.IsNil() {
			restoreFloats(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct {
				restoreFloats(v.Field(i))
			}
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			restoreFloats(v.Index(i))
		}
	case reflect.Map:
		settable := reflect.New(v.Type().Elem()).Elem()
		for key, element := range v.Seq2() {
			settable.Set(element)
			restoreFloats(settable)
			v.SetMapIndex(key, settable)
		}
	default:
	}
}

func asFloat(number json.Number) (float float64, fits bool) {
	float, err := number.Float64()
	isInteger := !strings.ContainsAny(number.String(), ".eE")
	return float, err == nil && (!isInteger || strconv.FormatFloat(float, 'f', -1, 64) == number.String())
}

package core

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/idemkit/idemkit/internal/wire"
)

// responseOf turns a handler's output into the response that it stands for
// on every router, and sets apart the headers that only the first caller gets.
func (r *request) responseOf(out wire.Output) (stored wire.Response, firstOnly []wire.Field) {
	stored = wire.Response{Status: out.Status, Body: out.Body, Header: r.fields[:0]}
	if out.Status == http.StatusNoContent || out.Status == http.StatusNotModified {
		stored.Body = nil
	}
	// Content-Type is always fixed, or each router would guess its own.
	contentType := wire.Field{Name: "Content-Type"}
	for name, after := range out.After {
		f, changed := difference(http.CanonicalHeaderKey(name), out.Before[name], after)
		switch {
		case f.Name == contentType.Name:
			if len(after) > 0 && after[0] != "" && out.Status != http.StatusNotModified {
				contentType.Values = clean(after[:1])
			}
		case !changed || isFraming(f.Name) || !httpguts.ValidHeaderFieldName(name):
		case f.Name == "Set-Cookie" || f.Name == "Connection":
			firstOnly = append(firstOnly, f)
		default:
			stored.Header = append(stored.Header, f)
		}
	}
	for name := range out.Before {
		if _, kept := out.After[name]; !kept && name != contentType.Name && name != "Set-Cookie" && !isFraming(name) {
			stored.Header = append(stored.Header, wire.Field{Name: name})
		}
	}
	stored.Header = append(append(stored.Header, trailerFields(out.Trailer)...), contentType)
	slices.SortFunc(stored.Header, func(a, b wire.Field) int { return strings.Compare(a.Name, b.Name) })
	return stored, firstOnly
}

func trailerFields(trailer http.Header) (fields []wire.Field) {
	for name, values := range trailer {
		if name = http.CanonicalHeaderKey(name); name != "Set-Cookie" && httpguts.ValidHeaderFieldName(name) && httpguts.ValidTrailerHeader(name) {
			fields = append(fields, wire.Field{Name: http.TrailerPrefix + name, Values: clean(values)})
		}
	}
	return fields
}

// difference returns the change that turns one header's values into after.
func difference(name string, before, after []string) (f wire.Field, changed bool) {
	if len(before) > len(after) || !slices.Equal(before, after[:len(before)]) {
		return wire.Field{Name: name, Values: clean(after)}, true
	}
	// Outer middleware may add to these lists on a retry though it did not now.
	isList := len(before) > 0 || name == "Vary" || name == "Set-Cookie"
	return wire.Field{Name: name, Values: clean(after[len(before):]), Append: isList}, len(after) > len(before)
}

func isFraming(name string) bool {
	switch name {
	case "Content-Length", "Transfer-Encoding", "Keep-Alive", "Trailer", "Upgrade", "Date":
		return true
	}
	return false
}

// clean returns values with a space for each byte that could end a header line.
func clean(values []string) []string {
	if !slices.ContainsFunc(values, func(v string) bool { return !httpguts.ValidHeaderFieldValue(v) || v != strings.Trim(v, " \t") }) {
		return values
	}
	cleaned := make([]string, len(values))
	for i, v := range values {
		if !httpguts.ValidHeaderFieldValue(v) {
			b := []byte(v)
			for j, c := range b {
				if c < ' ' && c != '\t' || c == 0x7f {
					b[j] = ' '
				}
			}
			v = string(b)
		}
		cleaned[i] = strings.Trim(v, " \t")
	}
	return cleaned
}

func set(name, value string) wire.Field {
	return wire.Field{Name: name, Values: []string{value}}
}

package core

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// This file finds a member of stored JSON that today's type would drop, as it does
// after a field is renamed. json.Decoder's DisallowUnknownFields alone cannot: it does
// not see inside an UnmarshalJSON method, and refuses what a MarshalJSON method adds.

// decodeStored is [decode] for what an earlier attempt stored, which must arrive whole.
// what names the value in an error.
func decodeStored[T any](what string, stored []byte) (T, error) {
	value, err := decode[T](stored)
	if err == nil {
		if path, lost := lostMember(stored, value); lost {
			err = fmt.Errorf("a %T has no place for the member %.200q", value, path)
		}
	}
	if err != nil {
		var zero T
		return zero, fmt.Errorf("its stored %s no longer decodes; keep its type able to read what it wrote: %w", what, err)
	}
	return value, nil
}

// lostMember returns the path of a member that value, which was decoded from stored,
// neither writes again nor has read.
func lostMember[T any](stored []byte, value T) (path string, lost bool) {
	// A MarshalJSON method may need an unexported field, which a decoded value lacks. Then we cannot tell.
	defer func() { _ = recover() }()
	again, err := json.Marshal(&value)
	if err != nil || bytes.Equal(again, stored) {
		return "", false
	}
	tree := parseTree(stored)
	for _, group := range groupMembers(findMissing(tree, parseTree(again), "", nil)) {
		// A member was read if the value is another without it, as when an UnmarshalJSON
		// method moves an old field to a new one.
		with, allEmpty := decodeTree[T](tree), true
		for _, m := range group {
			allEmpty = allEmpty && isEmpty(m.value)
			delete(m.object, m.name)
		}
		without := decodeTree[T](tree)
		for _, m := range group {
			m.object[m.name] = m.value
		}
		// An empty member changes nothing even if it is read, as by a field with omitempty.
		if reflect.DeepEqual(with, without) && (!allEmpty || hasUnknownField[T](stored)) {
			return group[0].path[1:], true
		}
	}
	return "", false
}

// groupMembers returns the members by their path. Each group costs a decoding, so where
// there are many paths, as through the keys of a map, it groups them by their name.
func groupMembers(members []member) map[string][]member {
	const mostPaths = 16
	byPath, byName := map[string][]member{}, map[string][]member{}
	for _, m := range members {
		byPath[m.path], byName[m.name] = append(byPath[m.path], m), append(byName[m.name], m)
	}
	if len(byPath) > mostPaths {
		return byName
	}
	return byPath
}

func decodeTree[T any](tree any) T {
	text, _ := json.Marshal(tree) // It came from JSON.
	value, _ := decode[T](text)   // A type that fails without a member has read it, and gives another value.
	return value
}

// member is one member of an object in a tree of JSON.
type member struct {
	object     map[string]any
	name, path string
	value      any
}

func parseTree(text []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&tree) // Both texts have been through package json.
	return tree
}

// findMissing appends the members that stored has and again lacks. The elements of an
// array share one path.
func findMissing(stored, again any, path string, missing []member) []member {
	switch stored := stored.(type) {
	case []any:
		elements, _ := again.([]any)
		for i, element := range stored {
			var twin any
			if i < len(elements) {
				twin = elements[i]
			}
			missing = findMissing(element, twin, path, missing)
		}
	case map[string]any:
		object, _ := again.(map[string]any)
		for name, value := range stored {
			if twin, found := findFolded(object, name); found {
				missing = findMissing(value, twin, path+"."+name, missing)
			} else {
				missing = append(missing, member{stored, name, path + "." + name, value})
			}
		}
	}
	return missing
}

// findFolded ignores letter case, as package json does when it looks for a field.
func findFolded(object map[string]any, name string) (value any, found bool) {
	if value, found = object[name]; found {
		return value, true
	}
	for other, value := range object {
		if strings.EqualFold(other, name) {
			return value, true
		}
	}
	return nil, false
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(v any) bool { return !isEmpty(v) })
	}
	// The last is the zero time.Time.
	return slices.Contains([]any{nil, false, "", json.Number("0"), "0001-01-01T00:00:00Z"}, value)
}

func hasUnknownField[T any](stored []byte) bool {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(T)) != nil
}

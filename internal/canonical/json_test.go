package canonical_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/idemkit/idemkit/internal/canonical"
)

// agrees holds the package to jsontext's own form, with which records were first stored.
func agrees(t *testing.T, j *canonical.JSON, text []byte) (valid bool) {
	t.Helper()
	want := jsontext.Value(bytes.Clone(text))
	valid = want.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)) == nil && depth(text) <= 64
	inPlace := bytes.Clone(text)
	if got, ok := j.Append(inPlace[:0], inPlace); ok != valid || ok && !bytes.Equal(got, want) {
		t.Fatalf("%q gave %q, %t; want %q, %t", text, got, ok, want, valid)
	}
	return valid
}

func depth(text []byte) (deepest int) {
	for d := jsontext.NewDecoder(bytes.NewReader(text)); ; deepest = max(deepest, d.StackDepth()) {
		if _, err := d.ReadToken(); err != nil {
			return deepest
		}
	}
}

func FuzzTheFormIsJsontexts(f *testing.F) {
	for _, text := range []string{
		"", " ", "1", " -0 ", "[-0,-0.0,1E5]", `"\ud800"`, "\"\xff\"", `[[],{},[{}]]`, `{"a":1}x`, `{"a":1,"\u0061":2}`, `{"":0,"":0}`,
		`{"\ufb33":1,"😀":2,"\r":3,"\u0000":4,"":5,"\u007f</\/\u2028":6}`, `{"12345678":1,"12345678":2}`, `{"123456789":1,"12345678":2}`,
		strings.Repeat("[", 64) + strings.Repeat("]", 64), strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65),
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) { agrees(t, new(canonical.JSON), text) })
}

func TestRandomDocumentsHaveJsontextsForm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	text := func() string {
		s := `"`
		for range random.IntN(4) {
			s += pick("a", `\u0061`, "shared-8", "shared-", "é", "😀", `\ud83d\ude00`, "\ue000", `\uffff`, `\u0000`, `\n`, `\"`, `\\`, "{", "]", ",", ":", " ")
		}
		return s + `"`
	}
	var value func(levels int) string
	value = func(levels int) string {
		kind, items := random.IntN(4), make([]string, random.IntN(7))
		if levels == 0 || kind == 0 {
			return pick(text(), "0", "-0", "1.50", "1e400", "9007199254740993", "true", "null")
		}
		for i := range items {
			if items[i] = pick("", " ", "\n") + value(levels-1); kind > 1 {
				items[i] = text() + pick(":", " : ") + items[i]
			}
		}
		if kind > 1 {
			return "{" + strings.Join(items, ",") + "}"
		}
		return "[" + strings.Join(items, ",") + " ]"
	}
	counts, reused := map[bool]int{}, new(canonical.JSON)
	for range 5000 {
		counts[agrees(t, reused, []byte(value(2)))]++
	}
	if min(counts[true], counts[false]) < 500 {
		t.Errorf("too few documents were valid, or had duplicates: %v", counts)
	}
}

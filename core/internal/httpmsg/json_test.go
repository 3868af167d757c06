package httpmsg

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

// agrees holds the package to jsontext's own form, with which records were first stored.
func agrees(t *testing.T, j *canonicalJSON, text []byte) (valid bool) {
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
	f.Fuzz(func(t *testing.T, text []byte) { agrees(t, new(canonicalJSON), text) })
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
	counts, reused := map[bool]int{}, new(canonicalJSON)
	for range 5000 {
		counts[agrees(t, reused, []byte(value(1+random.IntN(4))))]++
	}
	if min(counts[true], counts[false]) < 500 {
		t.Errorf("too few documents were valid, or had duplicates: %v", counts)
	}
}

// An object's length is kept in the packed text, whose other bytes have meanings.
func TestAnObjectOfAnyLengthIsSkippedWhole(t *testing.T) {
	reused := new(canonicalJSON)
	for n := range 600 {
		inner := `{"y":"` + strings.Repeat("x", n) + `","x":{ }}`
		if !agrees(t, reused, []byte(`{"c":`+inner+`,"b":[`+inner+`,{},[`+inner+`]],"a":{"":`+inner+`}}`)) {
			t.Fatalf("the text with %d bytes is not valid", n)
		}
	}
}

func TestMemoryIsAFewTimesTheText(t *testing.T) {
	repeated := func(item string) string { return "[" + strings.Repeat(item+",", 1<<20/len(item)) + "0]" }
	for name, text := range map[string]string{
		"deep objects":       repeated(strings.Repeat(`{"":`, 63) + "0" + strings.Repeat("}", 63)),
		"small objects":      repeated(`{"":0}`),
		"empty objects":      repeated(`{}`),
		"braces in a string": `"` + strings.Repeat("{:", 1<<19) + `"`,
	} {
		inPlace := []byte(text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, ok := new(canonicalJSON).Append(inPlace[:0], inPlace)
		runtime.ReadMemStats(&after)
		// The race detector doubles it: there slices.Grow allocates twice.
		if allocated := after.TotalAlloc - before.TotalAlloc; !ok || allocated > 4*uint64(len(text)) {
			t.Errorf("%s: %d bytes took %d, and gave %t", name, len(text), allocated, ok)
		}
	}
}

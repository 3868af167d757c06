package core_test

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/idemkit/idemkit/core"
)

func TestKeySyntax(t *testing.T) {
	longest := strings.Repeat("🔑", 255)
	for _, c := range []struct {
		name   string
		policy core.Policy
		lines  []string
		// One of these is set: the key, or what the refusal must say.
		key, says string
	}{
		{name: "space around a key is not part of it", lines: []string{" \ta b\t "}, key: "a b"},
		{name: "a comma does not split a key", lines: []string{"a, b"}, key: "a, b"},
		{name: "equal lines folded into one are one key", lines: []string{"a, a, a", "a"}, key: "a"},
		{name: "so are quoted ones", lines: []string{`"a, b", "a, b"`}, key: "a, b"},
		{name: "a repeat inside quotes is not a fold", lines: []string{`"a, a"`}, key: "a, a"},
		{name: "nor is one without a space", lines: []string{"1,1"}, key: "1,1"},
		{name: "a fold adds no length", lines: []string{longest + ", " + longest}, key: longest},
		{name: "length counts characters", lines: []string{longest}, key: longest},
		{name: "one more character is too long", lines: []string{longest + "a"}, says: "too long"},
		{name: "a policy sets its own length", policy: core.Policy{MaxKeyLength: 3}, lines: []string{"abcd"}, says: "1 to 3 characters"},
		{name: "quotes and escapes add no length", policy: core.Policy{MaxKeyLength: 3}, lines: []string{`"a\"\\"`}, key: `a"\`},
		{name: "a blank key is empty", lines: []string{" "}, says: "empty"},
		{name: "a pair of quotes is empty", lines: []string{`""`}, says: "empty"},
		{name: "a tab inside is a control character", lines: []string{"a\tb"}, says: "control"},
		{name: "so is a C1 control", lines: []string{"a\u009b"}, says: "control"},
		{name: "Latin-1 is refused", lines: []string{"caf\xe9"}, says: "UTF-8"},
		{name: "a quote inside a bare key is text", lines: []string{`a"b"`}, key: `a"b"`},
		{name: "a quote must close", lines: []string{`"a\"`}, says: "quoted"},
		{name: "nothing may follow the closing quote", lines: []string{`"a";b=1`}, says: "quoted"},
		{name: "only a quote and a backslash are escaped", lines: []string{`"\n"`}, says: "quoted"},
		{name: "a quoted key is ASCII", lines: []string{`"é"`}, says: "quoted"},
		{name: "an opaque key keeps its quotes", policy: core.QX(), lines: []string{`"a`}, key: `"a`},
		{name: "two spellings of one key agree", lines: []string{"a", `"a"`}, key: "a"},
		{name: "opaque spellings do not", policy: core.Rumo(), lines: []string{"a", `"a"`}, says: "more than once"},
		{name: "a bad line spoils a good one", lines: []string{"a", ""}, says: "empty"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := withKey(c.lines...).to(newEngine(t, core.Config{Policy: c.policy}))
			if got.Key != c.key || got.ran != (c.key != "") {
				t.Fatalf("got key %q and ran %t (%s), want %q", got.Key, got.ran, got.body, c.key)
			}
			if c.says != "" && (got.Status != 400 || got.Code != "invalid_parameter" || !strings.Contains(got.body, c.says)) {
				t.Errorf("got %d %s, want a 400 that says %q", got.Status, got.body, c.says)
			}
		})
	}
}

// The grammar of a key, stated a second way.
var (
	quotedKey = regexp.MustCompile(`^"((?:[ !#-\[\]-~]|\\["\\]){1,40})"$`)
	bareKey   = regexp.MustCompile(`^\P{Cc}{1,40}$`)
	keyEscape = regexp.MustCompile(`\\(.)`)
)

func FuzzKey(f *testing.F) {
	for _, line := range []string{"a", ` "a\"b" `, `"`, `"\`, `"a"b`, "é\x7f", "\xff", strings.Repeat("é", 40)} {
		f.Add(line, false)
		f.Add(line, true)
	}
	f.Fuzz(func(t *testing.T, line string, opaque bool) {
		if strings.Contains(line, ", ") {
			t.Skip("it may be a fold")
		}
		var want string
		switch text := strings.Trim(line, " \t"); {
		case opaque || !strings.HasPrefix(text, `"`):
			if utf8.ValidString(text) {
				want = bareKey.FindString(text)
			}
		case quotedKey.MatchString(text):
			want = keyEscape.ReplaceAllString(text[1:len(text)-1], "$1")
		}
		got := withKey(line).to(newEngine(t, core.Config{Policy: core.Policy{OpaqueKeys: opaque, MaxKeyLength: 40}}))
		if got.Key != want || got.ran != (want != "") {
			t.Errorf("%q gave key %q and ran %t, want %q", line, got.Key, got.ran, want)
		}
	})
}

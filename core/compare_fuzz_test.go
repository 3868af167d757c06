package core_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/idemkit/idemkit/core"
)

// Each target reads a request's meaning without the code that the engine uses.
// One that has no clear meaning stands for itself.

// neverMerges fails if the engine takes two different meanings for one request.
func neverMerges[Meaning any](t *testing.T, first, second sent, a, b Meaning) {
	t.Helper()
	if sameRequest(t, core.IETF(), first, second) && !reflect.DeepEqual(a, b) {
		t.Errorf("these compare equal:\n%#v\n%#v", a, b)
	}
}

// jsonMeaning reads one value as a string in which members are sorted.
func jsonMeaning(d *json.Decoder) (meaning string, ok bool) {
	token, _ := d.Token() // the text is valid
	if _, composite := token.(json.Delim); !composite {
		text, _ := token.(string)
		// U+FFFD may be all that this decoder left of a lone surrogate.
		return fmt.Sprintf("%T(%#v)", token, token), !strings.ContainsRune(text, utf8.RuneError)
	}
	members := map[string]string{}
	for ok = true; ok && d.More(); {
		name := fmt.Sprint(len(members))
		if token == json.Delim('{') {
			name, ok = jsonMeaning(d)
		}
		value, valid := jsonMeaning(d)
		ok = ok && valid && members[name] == ""
		members[name] = value
	}
	_, _ = d.Token()
	return fmt.Sprint(token, members), ok
}

func readJSON(text string) (meaning string, ok bool) {
	if !json.Valid([]byte(text)) {
		return "", false
	}
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	return jsonMeaning(d)
}

var replacement = regexp.MustCompile(`(?i)\\ufffd|` + "\ufffd")

func FuzzCompareJSON(f *testing.F) {
	for _, pair := range [][2]string{
		{`{"a":1,"b":[true,null]}`, `{"b":[true,null], "a":1}`}, {`"\u00e9"`, `"é"`}, {`[1e2]`, `[100]`}, {`-0`, `0`},
		{`{"a":1,"a":2}`, `{"a":2}`}, {`"\ud800"`, `"\udc00"`}, {`9007199254740993`, `9007199254740992`}, {`{"a":"1"}`, `{"a":1}`},
	} {
		f.Add(pair[0], pair[1])
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		if utf8.ValidString(first+" "+second) && replacement.MatchString(first+second) {
			t.Skip("encoding/json cannot tell a real U+FFFD from one that it made")
		}
		a, aParses := readJSON(first)
		b, bParses := readJSON(second)
		if !aParses || !bParses {
			a, b = first, second
		}
		neverMerges(t, asJSON(first), asJSON(second), a, b)

		shallow := strings.Count(first, "[")+strings.Count(first, "{") <= 64
		if a == b && shallow && !sameRequest(t, core.IETF(), asJSON(first), asJSON(second)) {
			t.Errorf("%q and %q mean the same, but compare unequal", first, second)
		}
		if same := sameRequest(t, core.Rumo(), asJSON(first), asJSON(second)); same != (first == second) {
			t.Errorf("by bytes, %q and %q have same = %t", first, second, same)
		}
	})
}

var percentEscape = regexp.MustCompile(`%[[:xdigit:]]{2}`)

// readFields follows the WHATWG parser, which unlike net/url drops nothing.
func readFields(text string) map[string][]string {
	decode := func(s string) string {
		return percentEscape.ReplaceAllStringFunc(strings.ReplaceAll(s, "+", " "), func(escape string) string {
			b, _ := hex.DecodeString(escape[1:]) // the pattern vouches for it
			return string(b)
		})
	}
	fields := map[string][]string{}
	for pair := range strings.SplitSeq(text, "&") {
		if name, value, _ := strings.Cut(pair, "="); pair != "" {
			fields[decode(name)] = append(fields[decode(name)], decode(value))
		}
	}
	return fields
}

func FuzzCompareFields(f *testing.F) {
	f.Add("/a?x=1&y=2", "k=v", "/a?y=2&x=%31", "k=%76")
	f.Add("/a?x=1;y", "a=1&a=2", "/a?x=1;z", "a=2&a=1")
	f.Add("/a?x", "", "/a", "x")
	f.Add("/", "a=%", "/", "a=%25")
	f.Fuzz(func(t *testing.T, firstTarget, firstBody, secondTarget, secondBody string) {
		type meaning struct {
			path        string
			query, form map[string][]string
		}
		read := func(target, body string) (sent, meaning) {
			request := asForm(body)
			request.target = "/" + target
			path, query, _ := strings.Cut(target, "?")
			return request, meaning{path, readFields(query), readFields(body)}
		}
		first, a := read(firstTarget, firstBody)
		second, b := read(secondTarget, secondBody)
		neverMerges(t, first, second, a, b)
	})
}

// readMultipart returns the form as a handler gets it, or nil.
func readMultipart(t *testing.T, body string) map[string][]string {
	form, err := multipart.NewReader(strings.NewReader(body), "x").ReadForm(32 << 20)
	if err != nil {
		return nil
	}
	meaning := map[string][]string{}
	for field, values := range form.Value {
		meaning["value "+field] = values
	}
	for field, files := range form.File {
		for _, header := range files {
			file, err := header.Open()
			if err != nil {
				t.Fatal(err)
			}
			content, _ := io.ReadAll(file) // it is in memory
			meaning["file "+field] = append(meaning["file "+field], header.Filename, string(content))
		}
	}
	return meaning
}

func FuzzCompareMultipart(f *testing.F) {
	a, photo := fieldPart("a", "1"), filePart("a", "me.png", "pixels")
	f.Add(asMultipart("x", a, photo).body, asMultipart("x", photo, a).body)
	f.Add(asMultipart("x", a, a).body, asMultipart("x", a).body)
	f.Add(asMultipart("x", photo).body, asMultipart("x", "Content-Transfer-Encoding: quoted-printable\r\n"+photo).body)
	f.Fuzz(func(t *testing.T, first, second string) {
		media := asMultipart("x").media
		neverMerges(t, sent{media: media, body: first}, sent{media: media, body: second}, readMultipart(t, first), readMultipart(t, second))
	})
}

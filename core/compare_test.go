package core_test

import (
	"context"
	"fmt"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
)

func asJSON(body string) sent { return sent{media: "application/json", body: body} }
func asForm(body string) sent { return sent{media: "application/x-www-form-urlencoded", body: body} }

func asMultipart(boundary string, parts ...string) sent {
	var body strings.Builder
	for _, part := range parts {
		body.WriteString("--" + boundary + "\r\n" + part + "\r\n")
	}
	return sent{media: "multipart/form-data; boundary=" + boundary, body: body.String() + "--" + boundary + "--\r\n"}
}

func fieldPart(name, value string) string {
	return fmt.Sprintf("Content-Disposition: form-data; name=%q\r\n\r\n%s", name, value)
}

func filePart(field, name, content string) string {
	return fmt.Sprintf("Content-Disposition: form-data; name=%q; filename=%q\r\n\r\n%s", field, name, content)
}

func nested(depth int, inner string) sent {
	return asJSON(strings.Repeat("[", depth) + inner + strings.Repeat("]", depth))
}

func TestComparison(t *testing.T) {
	type likeness struct{ byMeaning, byBytes bool }
	same, alike, different := likeness{true, true}, likeness{true, false}, likeness{}
	large := strings.Repeat("x", 2<<20)
	a, b, photo := fieldPart("a", "1"), fieldPart("b", "2"), filePart("f", "me.png", "pixels")
	brokenOff := func(value string) sent {
		s := asMultipart("x", a, fieldPart("b", value))
		s.body = strings.TrimSuffix(s.body, "\r\n--x--\r\n")
		return s
	}
	manyParts := slices.Clip(slices.Repeat([]string{a}, 10_000))

	for _, c := range []struct {
		name          string
		first, second sent
		want          likeness
	}{
		{"the method counts", sent{}, sent{method: "PATCH"}, different},
		{"the path counts as sent", sent{target: "/a/b"}, sent{target: "/a%2Fb"}, different},
		{"a host in the target does not count", sent{target: "/a?q=1"}, sent{target: "http://example.test/a?q=1"}, same},
		{"a URL inside a path is path", sent{target: "/to/http://a/x"}, sent{target: "/to/http://b/x"}, different},
		{"other headers do not count", sent{}, sent{header: http.Header{"Accept": {"text/html"}}}, same},
		{"the query is not the body", sent{target: "/?a=1"}, asForm("a=1"), different},
		{"an empty query is none", sent{}, sent{target: "/?"}, same},
		{"query fields come in any order and escaping", sent{target: "/?a=x+y&b=2"}, sent{target: "/?b=%32&a=x%20y"}, alike},
		{"repeated query values keep their order", sent{target: "/?a=1&a=2"}, sent{target: "/?a=2&a=1"}, different},
		{"an escaped separator is text", sent{target: "/?a=1&b=2"}, sent{target: "/?a=1%26b%3D2"}, different},
		{"the malformed part of a query counts", sent{target: "/?a=1&b=%zz"}, sent{target: "/?a=1&b=%yy"}, different},
		{"so does a part with a semicolon", sent{target: "/?a=1;b=2"}, sent{target: "/?a=1;b=3"}, different},
		{"form fields come in any order", asForm("a=1&b=2"), asForm("b=2&a=1"), alike},
		{"10,000 fields are still sorted", asForm(strings.Repeat("a&", 9_999) + "b"), asForm("b" + strings.Repeat("&a", 9_999)), alike},
		{"more are compared by bytes", asForm(strings.Repeat("a&", 10_000) + "b"), asForm("b" + strings.Repeat("&a", 10_000)), different},
		{"the malformed part of a form counts", asForm("a=1&b=%"), asForm("a=1&c=%"), different},

		{"JSON members come in any order and spacing", asJSON(`{"a":{"x":1,"y":2},"b":[]}`), asJSON(` { "b":[ ], "a":{"y":2,"x":1} }`), alike},
		{"JSON strings come in any escaping", asJSON(`"é/🔑"`), asJSON(`"\u00E9\/\ud83d\udd11"`), alike},
		{"any +json type is JSON", asJSON(`{"a":1}`), sent{media: "Application/Merge-Patch+JSON ; charset=utf-8", body: `{ "a":1 }`}, alike},
		{"text is not JSON", sent{media: "text/plain", body: `{"a":1}`}, sent{media: "text/plain", body: `{ "a":1 }`}, different},
		{"arrays keep their order", asJSON(`[1,2]`), asJSON(`[2,1]`), different},
		{"a 19-digit id off by one differs", asJSON(`[9007199254740993001]`), asJSON(`[9007199254740993000]`), different},
		{"a number keeps its spelling", asJSON(`[1.0]`), asJSON(`[1.00]`), different},
		{"zero keeps its sign", asJSON(`[0]`), asJSON(`[-0]`), different},
		{"null is not absence", asJSON(`{"a":null}`), asJSON(`{}`), different},
		{"duplicate members keep their order", asJSON(`{"a":1,"a":2}`), asJSON(`{"a":2,"a":1}`), different},
		{"lone surrogates stay apart", asJSON(`"\ud800"`), asJSON(`"\ud801"`), different},
		{"invalid UTF-8 stays apart", asJSON("\"\xfe\""), asJSON("\"\xff\""), different},
		{"text after the JSON counts", asJSON(`{} 1`), asJSON(`{} 2`), different},
		{"broken JSON is the same as itself", asJSON(`{"a":`), asJSON(`{"a":`), same},
		{"JSON 64 deep is compared by meaning", nested(64, "1"), nested(64, " 1"), alike},
		{"deeper JSON is compared by bytes", nested(65, "1"), nested(65, " 1"), different},
		{"brackets in a string add no depth", nested(64, `"\"["`), nested(64, ` "\"["`), alike},

		{"a large body is the same as itself", sent{body: large}, sent{body: large}, same},
		{"its last byte counts", sent{body: large + "a"}, sent{body: large + "b"}, different},
		{"a large form is still a form", asForm("a=1&b=" + large), asForm("b=" + large + "&a=1"), alike},

		{"parts come in any order", asMultipart("x", a, b, photo), asMultipart("x", photo, b, a), same},
		{"the boundary counts only by bytes", asMultipart("x", a, photo), asMultipart("y", a, photo), alike},
		{"repeated parts keep their order", asMultipart("x", a, fieldPart("a", "2")), asMultipart("x", fieldPart("a", "2"), a), different},
		{"a file's field counts", asMultipart("x", photo), asMultipart("x", filePart("g", "me.png", "pixels")), different},
		{"a file's whole name counts", asMultipart("x", photo), asMultipart("x", filePart("f", "old/me.png", "pixels")), different},
		{"a file's content counts", asMultipart("x", photo), asMultipart("x", filePart("f", "me.png", "pixelz")), different},
		{"a file is not a field", asMultipart("x", photo), asMultipart("x", fieldPart("f", "pixels")), different},
		{"a form that breaks off is compared by bytes", brokenOff("1"), brokenOff("2"), different},
		{"parts past the limit still count", asMultipart("x", append(manyParts, a, a)...), asMultipart("x", append(manyParts, a, b)...), different},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := likeness{
				sameRequest(t, core.Policy{Compare: core.ByMeaning}, c.first, c.second),
				sameRequest(t, core.Policy{Compare: core.ByBytes}, c.first, c.second),
			}
			if got != c.want {
				t.Errorf("got %+v, want %+v", got, c.want)
			}
		})
	}
}

func TestAParsedFormMatchesItsBytes(t *testing.T) {
	raw := asMultipart("x", filePart("a", "dir/2.txt", "two"), fieldPart("b", "1"), fieldPart("a", ""),
		filePart("a", "1.txt", "one"), filePart("unchosen", "", ""), fieldPart("b", "0"))
	form, err := multipart.NewReader(strings.NewReader(raw.body), "x").ReadForm(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	for _, policy := range []core.Policy{core.IETF(), core.Rumo()} {
		if !sameRequest(t, policy, raw, sent{media: raw.media, form: form}) {
			t.Errorf("under comparison %d they differ", policy.Compare)
		}
	}
}

func TestNormalizeDecidesWhatIsCompared(t *testing.T) {
	version := func(v string) sent { return sent{header: http.Header{"Api-Version": {v}}} }
	addVersion := func(c *core.Compared) { c.Query += "&version=" + c.Header("api-version") }
	nothing, noBody := func(*core.Compared) {}, func(c *core.Compared) { c.Body = []byte{} }
	one, two := asMultipart("x", fieldPart("a", "1")), asMultipart("x", fieldPart("a", "2"))
	large := strings.Repeat("x", 2<<20)

	for _, c := range []struct {
		name          string
		normalize     func(*core.Compared)
		first, second sent
		same          bool
	}{
		{"it can drop the query", func(c *core.Compared) { c.Query = "" }, sent{target: "/?t=1"}, sent{target: "/?t=2"}, true},
		{"it can merge paths", func(c *core.Compared) { c.Path = strings.ToLower(c.Path) }, sent{target: "/A"}, sent{target: "/a"}, true},
		{"it can merge methods", func(c *core.Compared) { c.Method = "" }, sent{}, sent{method: "PATCH"}, true},
		{"it can add a header", addVersion, version("1"), version("2"), false},
		{"it can name the media type", func(c *core.Compared) { c.MediaType = "application/json" }, sent{body: "[1]"}, sent{body: "[ 1 ]"}, true},
		{"it can drop the body", noBody, asJSON("1"), asJSON("2"), true},
		{"it can drop a form's parts", noBody, one, two, true},
		{"parts that it leaves still count", nothing, one, two, false},
		{"a large body that it leaves still counts", nothing, sent{body: large + "a"}, sent{body: large + "b"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := sameRequest(t, core.Policy{Normalize: c.normalize}, c.first, c.second); got != c.same {
				t.Errorf("same is %t", got)
			}
		})
	}
}

func TestTheHandlerGetsTheBodyAsSent(t *testing.T) {
	for name, policy := range map[string]core.Policy{
		"after it was sorted":                {},
		"after Normalize has overwritten it": {Normalize: func(c *core.Compared) { clear(c.Body) }},
	} {
		t.Run(name, func(t *testing.T) {
			request := asJSON(`{"b": 1, "a": "\u0041"}`)
			request.handler = func(_ context.Context, body string) int {
				if body != request.body {
					t.Errorf("it got %q", body)
				}
				return 200
			}
			request.to(newEngine(t, core.Config{Policy: policy})).is(t, core.Ran)
		})
	}
}

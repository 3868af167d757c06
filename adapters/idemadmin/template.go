package idemadmin

import (
	"crypto/sha256"
	_ "embed" // for the template and its style
	"encoding/base64"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string

	styleHash = sha256.Sum256([]byte(style))
	// contentPolicy lets the page load nothing, run nothing, and post only to its own site.
	contentPolicy = "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(styleHash[:]) +
		"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(style) },
		"time":     func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
		"visible":  visible,
		"json":     readableJSON,
		"jobToken": jobToken,
	}).Parse(markup))
)

// visible spells out, as Go would, what a browser would hide or obey: control characters,
// marks that reverse text, and invalid UTF-8. The template escapes the rest.
func visible(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if !unicode.IsPrint(r) || !utf8.ValidString(char) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		text = text[size:]
	}
	return b.String()
}

// readableJSON undoes the escapes that JSON does not need, such as \u0026 for &.
func readableJSON(text string) string {
	value := jsontext.Value(text)
	_ = value.Format(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // On an error the value is unchanged.
	return visible(string(value))
}

package main

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxJSONBytes = 64 << 10
	nameRule     = "must be 1 to 200 characters of UTF-8, none of them a control character."
)

var (
	phonePunctuation = strings.NewReplacer(" ", "", "-", "", ".", "", "(", "", ")", "")
	phoneForm        = regexp.MustCompile(`^\+?[0-9]{7,15}$`)
)

// fields are what a client may set on a contact. A missing one is nil.
type fields struct {
	Name  *string `json:"name"`
	Phone *string `json:"phone"`
}

func readFields(body io.Reader) (f fields, err error) {
	text, err := readAtMost(body, maxJSONBytes, "The request body")
	if err != nil {
		return f, err
	}
	err = json.Unmarshal(text, &f)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return f, invalidField(wrong.Field + " must be a string.")
	}
	if err != nil || !utf8.Valid(text) {
		return f, &problem{http.StatusBadRequest, "malformed_json", "The request body must be a JSON object, in UTF-8."}
	}
	if f.Name != nil && !validName(*f.Name) {
		return f, invalidField("name " + nameRule)
	}
	if f.Phone != nil {
		// Without its punctuation, one number has one spelling.
		if *f.Phone = phonePunctuation.Replace(*f.Phone); !phoneForm.MatchString(*f.Phone) {
			return f, invalidField("phone must have 7 to 15 digits, such as +1 555 0100.")
		}
	}
	return f, nil
}

func validName(name string) bool {
	return strings.TrimSpace(name) != "" && utf8.ValidString(name) &&
		utf8.RuneCountInString(name) <= 200 && !strings.ContainsFunc(name, unicode.IsControl)
}

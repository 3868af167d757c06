package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"
)

type contact struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Phone string `json:"phone"`
}

func (a *api) createContact(ctx context.Context, c call) (reply, error) {
	name, phone, err := readFields(c)
	if err != nil {
		return reply{}, err
	} else if name == nil || phone == nil {
		return reply{}, invalidField("A contact needs both name and phone.")
	}
	id := newID()
	r, err := a.oneContact(ctx, `INSERT INTO contacts VALUES ($1, $2, $3, $4) RETURNING id, name, phone`, id, c.account, name, phone)
	r.status, r.header["Location"] = http.StatusCreated, apiPrefix+"/contacts/"+id
	return r, err
}

func (a *api) updateContact(ctx context.Context, c call) (reply, error) {
	name, phone, err := readFields(c)
	if err != nil {
		return reply{}, err
	} else if name == nil && phone == nil {
		return reply{}, invalidField("Send name, phone or both.")
	}
	return a.oneContact(ctx, `UPDATE contacts SET name = coalesce($1, name), phone = coalesce($2, phone)
		WHERE id = $3 AND account = $4 RETURNING id, name, phone`, name, phone, c.rowID(), c.account)
}

func (a *api) deleteContact(ctx context.Context, c call) (reply, error) {
	_, err := a.oneContact(ctx, `DELETE FROM contacts WHERE id = $1 AND account = $2 RETURNING id, name, phone`, c.rowID(), c.account)
	return reply{status: http.StatusNoContent}, err
}

func (a *api) showContact(ctx context.Context, c call) (reply, error) {
	return a.oneContact(ctx, `SELECT id, name, phone FROM contacts WHERE id = $1 AND account = $2`, c.rowID(), c.account)
}

func (a *api) oneContact(ctx context.Context, statement string, args ...any) (reply, error) {
	var c contact
	err := a.db.QueryRowContext(ctx, statement, args...).Scan(&c.ID, &c.Name, &c.Phone)
	return jsonReply(http.StatusOK, c), err
}

func (a *api) listContacts(ctx context.Context, c call) (reply, error) {
	rows, err := a.db.QueryContext(ctx, `SELECT id, name, phone FROM contacts WHERE account = $1 ORDER BY id`, c.account)
	if err != nil {
		return reply{}, err
	}
	defer rows.Close()
	contacts := []contact{}
	for rows.Next() {
		var next contact
		if err := rows.Scan(&next.ID, &next.Name, &next.Phone); err != nil {
			return reply{}, err
		}
		contacts = append(contacts, next)
	}
	return jsonReply(http.StatusOK, contacts), rows.Err()
}

const nameRule = "must be 1 to 200 characters of UTF-8, none of them a control character."

var (
	phonePunctuation = strings.NewReplacer(" ", "", "-", "", ".", "", "(", "", ")", "")
	phoneForm        = regexp.MustCompile(`^\+?[0-9]{7,15}$`)
)

// readFields returns nil for a field that the client left out.
func readFields(c call) (name, phone *string, err error) {
	text, err := readAtMost(c.body, 64<<10, "The request body")
	if err != nil {
		return nil, nil, err
	}
	var f struct{ Name, Phone *string }
	err = json.Unmarshal(text, &f)
	if f.Phone != nil { // Without its punctuation, one number has one spelling.
		*f.Phone = phonePunctuation.Replace(*f.Phone)
	}
	switch wrong, _ := errors.AsType[*json.UnmarshalTypeError](err); {
	case wrong != nil && wrong.Field != "":
		err = invalidField(strings.ToLower(wrong.Field) + " must be a string.")
	case err != nil || !utf8.Valid(text):
		err = &problem{http.StatusBadRequest, "malformed_json", "The request body must be a JSON object, in UTF-8."}
	case f.Name != nil && !validName(*f.Name):
		err = invalidField("name " + nameRule)
	case f.Phone != nil && !phoneForm.MatchString(*f.Phone):
		err = invalidField("phone must have 7 to 15 digits, such as +1 555 0100.")
	}
	return f.Name, f.Phone, err
}

func validName(name string) bool {
	return strings.TrimSpace(name) != "" && utf8.ValidString(name) &&
		utf8.RuneCountInString(name) <= 200 && !strings.ContainsFunc(name, unicode.IsControl)
}

// newID returns an id that sorts by time.
func newID() string { return uuid.Must(uuid.NewV7()).String() }

// rowID is the id in the path, or the nil UUID if that is malformed: PostgreSQL would
// answer some bytes with an error.
func (c call) rowID() string {
	id, _ := uuid.Parse(c.id)
	return id.String()
}

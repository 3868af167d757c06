package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"github.com/idemkit/idemkit/core"
)

type contact struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Phone string `json:"phone"`
}

func createContact(ctx context.Context, c call) (reply, error) {
	f, err := readFields(c.body)
	if err != nil {
		return reply{}, err
	}
	if f.Name == nil || f.Phone == nil {
		return reply{}, invalidField("A contact needs both name and phone.")
	}
	id := newID()
	r, err := writeContact(ctx, http.StatusCreated,
		`INSERT INTO contacts (id, account, name, phone) VALUES ($1, $2, $3, $4)`, id, c.account, f.Name, f.Phone)
	if err == nil {
		r.header["Location"] = apiPrefix + "/contacts/" + id
	}
	return r, err
}

func updateContact(ctx context.Context, c call) (reply, error) {
	f, err := readFields(c.body)
	if err != nil {
		return reply{}, err
	}
	if f.Name == nil && f.Phone == nil {
		return reply{}, invalidField("Send name, phone or both.")
	}
	return writeContact(ctx, http.StatusOK,
		`UPDATE contacts SET name = coalesce($1, name), phone = coalesce($2, phone) WHERE id = $3 AND account = $4`,
		f.Name, f.Phone, c.rowID(), c.account)
}

func deleteContact(ctx context.Context, c call) (reply, error) {
	r, err := writeContact(ctx, http.StatusNoContent, `DELETE FROM contacts WHERE id = $1 AND account = $2`, c.rowID(), c.account)
	return reply{status: r.status}, err
}

// writeContact changes one contact in the request's transaction, so the change
// and the stored response commit together or not at all.
func writeContact(ctx context.Context, status int, statement string, args ...any) (reply, error) {
	tx, err := core.Tx(ctx)
	if err != nil {
		return reply{}, err
	}
	return contactReply(status, tx.QueryRowContext(ctx, statement+` RETURNING id, name, phone`, args...))
}

func (a *api) showContact(ctx context.Context, c call) (reply, error) {
	return contactReply(http.StatusOK,
		a.db.QueryRowContext(ctx, `SELECT id, name, phone FROM contacts WHERE id = $1 AND account = $2`, c.rowID(), c.account))
}

func contactReply(status int, row *sql.Row) (reply, error) {
	var c contact
	switch err := row.Scan(&c.ID, &c.Name, &c.Phone); {
	case errors.Is(err, sql.ErrNoRows):
		return reply{}, errNotFound
	case violatesUnique(err):
		return reply{}, &problem{http.StatusConflict, "duplicate_phone", "Another contact has this phone."}
	case err != nil:
		return reply{}, err
	}
	return jsonReply(status, c), nil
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

// newID returns an id that sorts by time.
func newID() string { return uuid.Must(uuid.NewV7()).String() }

// rowID is the id in the path, or one that no row has if that is malformed:
// PostgreSQL would answer some bytes with an error.
func (c call) rowID() string {
	id, err := uuid.Parse(c.id)
	if err != nil {
		return ""
	}
	return id.String()
}

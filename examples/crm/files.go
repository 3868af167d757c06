package main

import (
	"context"
	"database/sql"
	"errors"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

const maxFileBytes = 2 << 20

type file struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Size int    `json:"size"`
}

func uploadFile(ctx context.Context, c call) (reply, error) {
	// The upload is read first: from core.Tx on, other writes wait for this one.
	name, content, err := readUpload(c)
	if err != nil {
		return reply{}, err
	}
	tx, err := core.Tx(ctx)
	if err != nil {
		return reply{}, err
	}
	f := file{Name: name, Size: len(content)}
	err = tx.QueryRowContext(ctx, `INSERT INTO files (id, contact, name, content)
		SELECT $1, id, $2, $3 FROM contacts WHERE id = $4 AND account = $5 RETURNING id`,
		newID(), name, content, c.rowID(), c.account).Scan(&f.ID)
	if errors.Is(err, sql.ErrNoRows) {
		return reply{}, errNotFound
	}
	r := jsonReply(http.StatusCreated, f)
	r.header["Location"] = apiPrefix + "/files/" + f.ID
	return r, err
}

func readUpload(c call) (name string, content []byte, err error) {
	mediaType, params, err := mime.ParseMediaType(c.contentType)
	if err != nil || mediaType != "multipart/form-data" {
		return "", nil, &problem{http.StatusUnsupportedMediaType, "not_multipart", "Send the file as multipart/form-data."}
	}
	form := multipart.NewReader(c.body, params["boundary"])
	for {
		part, err := form.NextPart()
		switch {
		case err != nil:
			return "", nil, invalidField("The form needs a file in the field named file.")
		case part.FormName() != "file":
			continue
		case !validName(part.FileName()):
			return "", nil, invalidField("The file's name " + nameRule)
		}
		content, err := readAtMost(part, maxFileBytes, "The file")
		return part.FileName(), content, err
	}
}

func (a *api) downloadFile(ctx context.Context, c call) (reply, error) {
	var name string
	var content []byte
	err := a.db.QueryRowContext(ctx, `SELECT files.name, content FROM files JOIN contacts ON contacts.id = contact
		WHERE files.id = $1 AND account = $2`, c.rowID(), c.account).Scan(&name, &content)
	if errors.Is(err, sql.ErrNoRows) {
		return reply{}, errNotFound
	}
	return reply{http.StatusOK, map[string]string{
		"Content-Type":        "application/octet-stream",
		"Content-Disposition": mime.FormatMediaType("attachment", map[string]string{"filename": name}),
	}, content}, err
}

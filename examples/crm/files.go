package main

import (
	"context"
	"mime"
	"mime/multipart"
	"net/http"
)

func (a *api) uploadFile(ctx context.Context, c call) (reply, error) {
	name, content, err := readUpload(c)
	if err != nil {
		return reply{}, err
	}
	file := struct {
		ID   string `json:"id"`
		Name string `json:"name"`
		Size int    `json:"size"`
	}{Name: name, Size: len(content)}
	err = a.db.QueryRowContext(ctx, `INSERT INTO files SELECT $1, id, $2, $3 FROM contacts WHERE id = $4 AND account = $5 RETURNING id`,
		newID(), name, content, c.rowID(), c.account).Scan(&file.ID)
	r := jsonReply(http.StatusCreated, file)
	r.header["Location"] = apiPrefix + "/files/" + file.ID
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
		content, err := readAtMost(part, 2<<20, "The file")
		return part.FileName(), content, err
	}
}

func (a *api) downloadFile(ctx context.Context, c call) (reply, error) {
	var name string
	var content []byte
	err := a.db.QueryRowContext(ctx, `SELECT files.name, content FROM files JOIN contacts ON contacts.id = contact
		WHERE files.id = $1 AND account = $2`, c.rowID(), c.account).Scan(&name, &content)
	return reply{http.StatusOK, map[string]string{
		"Content-Type":        "application/octet-stream",
		"Content-Disposition": mime.FormatMediaType("attachment", map[string]string{"filename": name}),
	}, content}, err
}

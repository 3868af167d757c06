package httpmsg

import (
	"cmp"
	"crypto/sha256"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"
)

// maxParts bounds the memory that a form's part hashes take. A form with more
// is compared by bytes. It is ten times what mime/multipart gives a handler.
const maxParts = 10_000

// part is what every router keeps of a field or file.
type part struct {
	field, filename string
	content         [32]byte
}

type form struct {
	parts  []part
	buffer [4096]byte
}

// hashMultipart hashes a form by its parts, because fiber does not keep the
// bytes. It reports false for a body that is not such a form.
func hashMultipart(b *Body, boundary string) (sum [32]byte, ok bool) {
	if boundary == "" && b.form == nil {
		return sum, false
	}
	f := new(form)
	if b.form != nil {
		ok = f.addParsed(b.form)
	} else {
		ok = f.addRaw(multipart.NewReader(b.reader(), boundary))
	}
	// Values of one field keep their order, and so do its files.
	slices.SortStableFunc(f.parts, func(a, b part) int {
		return cmp.Or(strings.Compare(a.field, b.field), cmp.Compare(min(len(a.filename), 1), min(len(b.filename), 1)))
	})
	var all parts
	for _, p := range f.parts {
		all = all.add(p.field).add(p.filename).add(string(p.content[:]))
	}
	return sha256.Sum256(all), ok
}

func (f *form) addRaw(r *multipart.Reader) bool {
	for range maxParts + 1 {
		p, err := r.NextPart()
		if err != nil {
			return err == io.EOF // a wrapped EOF is a form that broke off
		}
		if p.FormName() != "" && !f.add(p.FormName(), filename(p.Header), p) {
			return false
		}
	}
	return false
}

func (f *form) addParsed(parsed *multipart.Form) bool {
	for field, values := range parsed.Value {
		for _, v := range values {
			f.add(field, "", strings.NewReader(v))
		}
	}
	for field, files := range parsed.File {
		for _, header := range files {
			file, err := header.Open()
			if err != nil {
				return false
			}
			ok := f.add(field, filename(header.Header), file)
			_ = file.Close()
			if !ok {
				return false
			}
		}
	}
	return true
}

func (f *form) add(field, filename string, content io.Reader) bool {
	h := sha256.New()
	_, err := io.CopyBuffer(h, content, f.buffer[:])
	f.parts = append(f.parts, part{field, filename, [32]byte(h.Sum(nil))})
	return err == nil
}

// filename is the name as sent. mime/multipart cuts it by the rules of the OS.
func filename(h textproto.MIMEHeader) string {
	_, params, _ := mime.ParseMediaType(h.Get("Content-Disposition"))
	return params["filename"]
}

package httpmsg

import (
	"cmp"
	"context"
	"crypto/sha256"
	"hash"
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
	hash   hash.Hash // of the part that is being read

	// These are for a form that is parsed here, from raw.
	ctx context.Context
	raw *io.SectionReader
	// headerBytes is how much has been read of raw that is no part's content.
	headerBytes int64
	// leave is set once the form has been admitted, and waitErr if it never was.
	leave   func()
	waitErr error
}

// hashMultipart hashes a form by its parts, because fiber does not keep the
// bytes. It reports false for a body that is not such a form.
func hashMultipart(ctx context.Context, b *Body, boundary string) (sum [32]byte, ok bool, err error) {
	if boundary == "" && b.form == nil {
		return sum, false, nil
	}
	f := &form{ctx: ctx, raw: b.reader(), hash: sha256.New()}
	if b.form != nil {
		ok = f.addParsed(b.form)
	} else {
		ok = f.addRaw(multipart.NewReader(f, boundary))
	}
	if f.leave != nil {
		defer f.leave()
	}
	// Values of one field keep their order, and so do its files.
	slices.SortStableFunc(f.parts, func(a, b part) int {
		return cmp.Or(strings.Compare(a.field, b.field), cmp.Compare(min(len(a.filename), 1), min(len(b.filename), 1)))
	})
	f.hash.Reset()
	for _, p := range f.parts {
		f.hash.Write(parts(f.buffer[:0]).add(p.field).add(p.filename).add(string(p.content[:])))
	}
	return [32]byte(f.hash.Sum(nil)), ok, f.waitErr
}

// Read gives the parser the raw form. The parts' content only passes through, but
// their names stay in memory, so a form with long headers waits its turn as JSON does.
func (f *form) Read(p []byte) (int, error) {
	if f.headerBytes > smallBody && f.leave == nil && f.waitErr == nil {
		f.leave, f.waitErr = admitToCompare(f.ctx, f.raw.Size())
	}
	if f.waitErr != nil {
		return 0, f.waitErr
	}
	n, err := f.raw.Read(p)
	f.headerBytes += int64(n)
	return n, err
}

// Write takes the content of a part.
func (f *form) Write(p []byte) (int, error) {
	f.headerBytes -= int64(len(p))
	return f.hash.Write(p)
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
	f.hash.Reset()
	_, err := io.CopyBuffer(f, content, f.buffer[:])
	f.parts = append(f.parts, part{field, filename, [32]byte(f.hash.Sum(nil))})
	return err == nil
}

// filename is the name as sent. mime/multipart cuts it by the rules of the OS.
func filename(h textproto.MIMEHeader) string {
	_, params, _ := mime.ParseMediaType(h.Get("Content-Disposition"))
	return params["filename"]
}

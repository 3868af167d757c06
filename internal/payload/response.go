package payload

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/idemkit/idemkit/internal/wire"
)

// EncodeResponse returns r as a payload of the record with this fingerprint.
func EncodeResponse(r wire.Response, fingerprint []byte) []byte {
	return EncodeResponseIn(nil, r, fingerprint)
}

// EncodeResponseIn is [EncodeResponse] without a copy of the body, if that is the
// end of frame and frame has room before and after it.
func EncodeResponseIn(frame []byte, r wire.Response, fingerprint []byte) []byte {
	head := appendHead(make([]byte, 0, 256), r)
	if room := len(frame) - len(r.Body); len(r.Body) > 0 && room >= len(head) {
		copy(frame[room-len(head):], head)
		return finish(frame[room-len(head):], fingerprint)
	}
	b := make([]byte, 0, len(head)+len(r.Body)+crc32.Size)
	return finish(append(append(b, head...), r.Body...), fingerprint)
}

func appendHead(b []byte, r wire.Response) []byte {
	b = append(b, byte(Response))
	b = binary.AppendUvarint(b, uint64(r.Status))
	b = binary.AppendUvarint(b, uint64(len(r.Header)))
	for _, f := range r.Header {
		b = appendString(b, f.Name)
		count := uint64(len(f.Values)) << 1
		if f.Append {
			count |= 1
		}
		b = binary.AppendUvarint(b, count)
		for _, v := range f.Values {
			b = appendString(b, v)
		}
	}
	return b
}

// ParseResponse reads the content of a [Response]. The body shares its memory.
func ParseResponse(content []byte) (wire.Response, error) {
	d := decoder{rest: content}
	r := wire.Response{Status: int(d.number(999))}
	n := d.number(uint64(len(d.rest)))
	r.Header = make([]wire.Field, 0, min(n, 16)+1) // and the mark of a replay
	for ; n > 0 && !d.failed; n-- {
		f := wire.Field{Name: d.string()}
		count := d.number(uint64(2*len(d.rest) + 1))
		f.Append = count&1 == 1
		for count >>= 1; count > 0 && !d.failed; count-- {
			f.Values = append(f.Values, d.string())
		}
		r.Header = append(r.Header, f)
	}
	if d.failed || r.Status < 200 {
		return wire.Response{}, ErrDamaged
	}
	r.Body = d.rest
	return r, nil
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number(most uint64) uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > most {
		d.failed = true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) string() string {
	n := int(d.number(uint64(len(d.rest))))
	if n > len(d.rest) {
		d.failed = true
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

package wire

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// The stored form of a response is part of the format; see docs/format.md.
const encodingVersion = 1

// ErrDamaged reports a stored response that fails its checksum or its grammar.
var ErrDamaged = errors.New("the stored response is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encode returns the stored form of r. The checksum also covers the request's
// fingerprint, so a response cannot be replayed for another request.
func Encode(r Response, fingerprint []byte) []byte {
	b := make([]byte, 0, len(r.Body)+64*(len(r.Header)+1))
	b = append(b, encodingVersion)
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
	b = append(b, r.Body...)
	return binary.BigEndian.AppendUint32(b, checksum(fingerprint, b))
}

// Decode reverses [Encode]. The body shares b's memory.
func Decode(b, fingerprint []byte) (Response, error) {
	end := len(b) - crc32.Size
	if end < 1 || b[0] != encodingVersion || binary.BigEndian.Uint32(b[end:]) != checksum(fingerprint, b[:end]) {
		return Response{}, ErrDamaged
	}
	d := decoder{rest: b[1:end]}
	r := Response{Status: d.number(999)}
	n := d.number(len(d.rest))
	r.Header = make([]Field, 0, min(n, 16)+1) // and the mark of a replay
	for ; n > 0 && !d.failed; n-- {
		f := Field{Name: d.string()}
		count := d.number(2*len(d.rest) + 1)
		f.Append = count&1 == 1
		for count >>= 1; count > 0 && !d.failed; count-- {
			f.Values = append(f.Values, d.string())
		}
		r.Header = append(r.Header, f)
	}
	if d.failed || r.Status < 200 {
		return Response{}, ErrDamaged
	}
	r.Body = d.rest
	return r, nil
}

func checksum(fingerprint, payload []byte) uint32 {
	return crc32.Update(crc32.Checksum(fingerprint, castagnoli), castagnoli, payload)
}

func appendString(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number(most int) int {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || v > uint64(most) {
		d.failed = true
		return 0
	}
	d.rest = d.rest[n:]
	return int(v)
}

func (d *decoder) string() string {
	n := d.number(len(d.rest))
	if n > len(d.rest) {
		d.failed = true
		return ""
	}
	s := string(d.rest[:n])
	d.rest = d.rest[n:]
	return s
}

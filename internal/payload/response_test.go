package payload_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"github.com/idemkit/idemkit/internal/payload"
	"github.com/idemkit/idemkit/internal/wire"
)

var (
	fingerprint = bytes.Repeat([]byte("f"), 32)
	created     = wire.Response{Status: 201, Body: []byte("{}"), Header: []wire.Field{
		{Name: "Link", Values: []string{"a", "b"}},
		{Name: "Server"},
		{Name: "Vary", Values: []string{"Origin"}, Append: true},
	}}
)

// summed gives any payload a good checksum, so that the grammar is reached.
func summed(text []byte) []byte {
	sum := crc32.Checksum(slices.Concat(fingerprint, text), crc32.MakeTable(crc32.Castagnoli))
	return binary.BigEndian.AppendUint32(slices.Clone(text), sum)
}

func decode(stored, fingerprint []byte) (wire.Response, error) {
	kind, content, err := payload.Decode(stored, fingerprint)
	if err != nil || kind != payload.Response {
		return wire.Response{}, payload.ErrDamaged
	}
	return payload.ParseResponse(content)
}

func TestTheEncodingNeverChanges(t *testing.T) {
	// Computed from docs/reference/format.md, not by this package.
	const golden = "01c90103044c696e6b04016101620653657276657200045661727903064f726967696e7b7d2fdc6035"
	stored := payload.EncodeResponse(created, fingerprint)
	if got := hex.EncodeToString(stored); got != golden {
		t.Fatalf("got  %s\nwant %s", got, golden)
	}
	if got, err := decode(stored, fingerprint); err != nil || !reflect.DeepEqual(got, created) {
		t.Errorf("it decodes to %+v, %v", got, err)
	}
}

func isDamaged(t *testing.T, stored, fingerprint []byte) {
	t.Helper()
	if got, err := decode(stored, fingerprint); !errors.Is(err, payload.ErrDamaged) {
		t.Errorf("%x decodes to %+v, %v", stored, got, err)
	}
}

func TestEveryCutAndEveryFlippedBitIsNoticed(t *testing.T) {
	stored := payload.EncodeResponse(created, fingerprint)
	for i := range stored {
		isDamaged(t, stored[:i], fingerprint)
		for bit := range 8 {
			flipped := slices.Clone(stored)
			flipped[i] ^= 1 << bit
			isDamaged(t, flipped, fingerprint)
		}
	}
}

func TestAResponseDecodesOnlyForItsRequest(t *testing.T) {
	isDamaged(t, payload.EncodeResponse(created, fingerprint), bytes.Repeat([]byte("g"), 32))
}

var malformed = map[string]string{
	"a later kind":              "\x06\xc8\x01\x00",
	"no status":                 "\x01",
	"status 199":                "\x01\xc7\x01\x00",
	"status 1000":               "\x01\xe8\x07\x00",
	"a missing header":          "\x01\xc8\x01\x01",
	"a name past the end":       "\x01\xc8\x01\x01\x02a",
	"a missing value":           "\x01\xc8\x01\x01\x01a\x02",
	"a count that fills memory": "\x01\xc8\x01\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
}

func TestAGoodChecksumDoesNotExcuse(t *testing.T) {
	for name, text := range malformed {
		t.Run(name, func(t *testing.T) { isDamaged(t, summed([]byte(text)), fingerprint) })
	}
}

func FuzzDecode(f *testing.F) {
	stored := payload.EncodeResponse(created, fingerprint)
	f.Add(stored[:len(stored)-crc32.Size])
	for _, text := range malformed {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		response, err := decode(summed(text), fingerprint)
		if errors.Is(err, payload.ErrDamaged) {
			return
		}
		if response.Status < 200 || response.Status > 999 || !bytes.HasSuffix(text, response.Body) {
			t.Fatalf("it decodes to %+v, %v", response, err)
		}
		again, err := decode(payload.EncodeResponse(response, fingerprint), fingerprint)
		if err != nil || !reflect.DeepEqual(again, response) {
			t.Errorf("%+v comes back as %+v, %v", response, again, err)
		}
	})
}

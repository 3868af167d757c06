package payload

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"
)

// SeedName is the name under which a record's seed is kept among its steps. No
// step can have it. A record has a seed once any of its steps has begun.
const SeedName = ""

// StepSeed is random or from [DeriveSeed], and lasts as long as its record. It is never sealed, so
// that an operator can work out a downstream key without the secrets.
type StepSeed [16]byte

// NewSeed returns a random seed.
func NewSeed() (seed StepSeed) {
	_, _ = rand.Read(seed[:]) // never fails
	return seed
}

// DeriveSeed returns a seed that the same request gets again after its record was lost,
// as by a restore, unless a period has ended in between. A record lasts for at least its
// retention, which is a period's length, so a key that has expired gets a new seed.
// released is the mark of an operator's latest release of the key, or zero.
func DeriveSeed(salt []byte, at Place, fingerprint [32]byte, retention time.Duration, now time.Time, released int64) StepSeed {
	text := at.with(fingerprint[:])
	for _, n := range []int64{retention.Microseconds(), Period(at, retention, now), released} {
		text = binary.BigEndian.AppendUint64(text, uint64(n))
	}
	mac := hmac.New(sha256.New, salt)
	mac.Write(text)
	return StepSeed(mac.Sum(nil))
}

// Period returns the number of the period that now falls in. Each place's periods begin
// at another offset, so that they do not all end at once.
func Period(at Place, retention time.Duration, now time.Time) int64 {
	length, hash := retention.Microseconds(), sha256.Sum256(at.with(nil))
	offset := int64(binary.BigEndian.Uint64(hash[:]) % uint64(length))
	return (now.UnixMicro() + offset) / length
}

// StepBinding ties a result to one step of one record.
func (s StepSeed) StepBinding(name string) []byte { return append(s[:], name...) }

// Key returns a step's downstream key. It is shaped as a version 4 UUID, because
// some providers accept no other.
func (s StepSeed) Key(name string) string {
	mac := hmac.New(sha256.New, s[:])
	mac.Write([]byte(name))
	b := mac.Sum(nil)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

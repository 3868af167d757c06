package payload

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
)

// SeedName is the name under which a record's seed is kept among its steps. No
// step can have it. A record has a seed once any of its steps has begun.
const SeedName = ""

// StepSeed is random, and lasts as long as its record. It is never sealed, so
// that an operator can work out a downstream key without the secrets.
type StepSeed [16]byte

// NewSeed returns a random seed.
func NewSeed() (seed StepSeed) {
	_, _ = rand.Read(seed[:]) // never fails
	return seed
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

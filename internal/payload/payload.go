// Package payload is the form of the bytes that core gives a store: responses,
// results and steps, plain or sealed. All of it is format; see docs/reference/format.md.
package payload

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// Kind is the first byte of a payload.
type Kind byte

// The kinds.
const (
	// Response is an HTTP response.
	Response Kind = 1 + iota
	// Result is the JSON that a Do returned.
	Result
	// Step is the JSON that a step returned.
	Step
	// Seed is what the downstream keys of a record's steps derive from.
	Seed
	// Sealed holds a payload of another kind, encrypted.
	Sealed
	// Input is the JSON that a job was given.
	Input
	// JobNote is kept among the steps of a key that has run a job, under the job's
	// name. It is the JSON of the job's result, or empty if the key has not had that.
	JobNote
	// SeedAndEntry is a [Seed] that carries the first step's [Entry].
	SeedAndEntry
	// JournalEntry is an [Entry] of a record's [Journal].
	JournalEntry
	// Reason is the text that says why a record is parked. Its binding is [ReasonBinding].
	Reason
)

// ReasonBinding is the binding of a [Reason].
const ReasonBinding = "reason"

// ErrDamaged reports a payload that fails its checksum, its grammar or its seal.
var ErrDamaged = errors.New("the stored payload is damaged")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Encode returns a payload. Its checksum also covers binding, which ties it to
// its place: the fingerprint for a response or result, [StepSeed.StepBinding] for a step.
func Encode(kind Kind, content, binding []byte) []byte {
	b := make([]byte, 0, 1+len(content)+crc32.Size)
	return finish(append(append(b, byte(kind)), content...), binding)
}

func finish(b, binding []byte) []byte {
	return binary.BigEndian.AppendUint32(b, checksum(binding, b))
}

// Decode reverses [Encode]. The content shares b's memory.
func Decode(b, binding []byte) (kind Kind, content []byte, err error) {
	end := len(b) - crc32.Size
	if end < 1 || Kind(b[0]) < Response || Kind(b[0]) > Reason || binary.BigEndian.Uint32(b[end:]) != checksum(binding, b[:end]) {
		return 0, nil, ErrDamaged
	}
	return Kind(b[0]), b[1:end], nil
}

func checksum(binding, b []byte) uint32 {
	return crc32.Update(crc32.Checksum(binding, castagnoli), castagnoli, b)
}

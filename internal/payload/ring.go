package payload

import (
	"bytes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"sync"

	"golang.org/x/crypto/chacha20poly1305"
)

// ErrUnknownSecret reports a record that no secret of the ring can read.
var ErrUnknownSecret = errors.New("the record was written under a secret that is not in Config.Secrets")

const (
	secretBytes = 32
	idBytes     = 4
	// keyedMark opens a keyed fingerprint. The id of its secret follows, so that
	// even a record with no payload is never taken for another request's.
	keyedMark = "\x00keyed"
)

// Place is the record that a payload or fingerprint belongs to.
type Place struct {
	Scope [16]byte
	Key   string
}

func (p Place) with(rest []byte) []byte {
	b := append(make([]byte, 0, len(p.Scope)+binary.MaxVarintLen64+len(p.Key)+len(rest)), p.Scope[:]...)
	return append(appendString(b, p.Key), rest...)
}

// Ring seals payloads and keys fingerprints with its first secret, and reads
// those of any. A nil Ring has no secrets, and leaves both as they are.
type Ring struct{ secrets []*secret }

type secret struct {
	id []byte
	// aead is XChaCha20-Poly1305, whose random nonces put no limit on a secret's use.
	aead cipher.AEAD
	macs sync.Pool
}

// NewRing returns nil for no secrets. Its error completes "Config.Secrets ...".
func NewRing(secrets [][]byte) (*Ring, error) {
	if len(secrets) == 0 {
		return nil, nil
	}
	r := new(Ring)
	for i, text := range secrets {
		if len(text) != secretBytes {
			return nil, fmt.Errorf("must hold keys of %d bytes, but key %d has %d; decode one that is in hex or base64 first", secretBytes, i, len(text))
		}
		keys, err := hkdf.Key(sha256.New, text, nil, "idemkit secret", 2*secretBytes+idBytes)
		s := new(secret)
		if err == nil {
			s.aead, err = chacha20poly1305.NewX(keys[:secretBytes])
		}
		if err != nil {
			return nil, fmt.Errorf("cannot be used: %w", err)
		}
		s.id = keys[2*secretBytes:]
		s.macs.New = func() any { return hmac.New(sha256.New, keys[secretBytes:2*secretBytes]) }
		r.secrets = append(r.secrets, s)
	}
	return r, nil
}

func (r *Ring) find(id []byte) (*secret, error) {
	if r != nil {
		for _, s := range r.secrets {
			if bytes.Equal(s.id, id) {
				return s, nil
			}
		}
	}
	return nil, ErrUnknownSecret
}

// IsKeyed tells a keyed fingerprint from a plain hash.
func IsKeyed(fingerprint [32]byte) bool { return string(fingerprint[:len(keyedMark)]) == keyedMark }

// Fingerprint returns the form in which a plain fingerprint is stored.
func (r *Ring) Fingerprint(plain [32]byte, at Place) [32]byte {
	if r == nil {
		return plain
	}
	return r.secrets[0].fingerprint(plain, at)
}

func (s *secret) fingerprint(plain [32]byte, at Place) (keyed [32]byte) {
	mac := s.macs.Get().(hash.Hash)
	defer s.macs.Put(mac)
	mac.Reset()
	text := at.with(plain[:])
	mac.Write(text)
	n := copy(keyed[:], keyedMark)
	n += copy(keyed[n:], s.id)
	copy(keyed[n:], mac.Sum(text[:0]))
	return keyed
}

// Matches reports whether stored is a form of plain: itself, or keyed with any secret.
func (r *Ring) Matches(stored, plain [32]byte, at Place) (bool, error) {
	if !IsKeyed(stored) {
		return stored == plain, nil
	}
	s, err := r.find(stored[len(keyedMark):][:idBytes])
	return err == nil && s.fingerprint(plain, at) == stored, err
}

// Seal wraps a payload that was encoded with binding. An empty one stays empty.
func (r *Ring) Seal(plain []byte, at Place, binding []byte) []byte {
	if r == nil || len(plain) == 0 {
		return plain
	}
	s, head := r.secrets[0], 1+idBytes+chacha20poly1305.NonceSizeX
	b := make([]byte, head, head+len(plain)+chacha20poly1305.Overhead+crc32.Size)
	b[0] = byte(Sealed)
	nonce := b[1+copy(b[1:], s.id):]
	_, _ = rand.Read(nonce) // never fails
	return finish(s.aead.Seal(b, nonce, plain, at.with(binding)), binding)
}

// Open returns the content of a payload of the wanted kind, plain or sealed. With
// mustBeSealed it refuses a plain one, which anybody could have written.
func (r *Ring) Open(stored []byte, want Kind, mustBeSealed bool, at Place, binding []byte) ([]byte, error) {
	kind, content, err := Decode(stored, binding)
	switch {
	case err != nil:
		return nil, err
	case kind == Sealed:
		if stored, err = r.unseal(content, at, binding); err != nil {
			return nil, err
		}
		kind, content, err = Decode(stored, binding)
	case mustBeSealed:
		return nil, ErrDamaged
	}
	if err != nil || kind != want {
		return nil, ErrDamaged
	}
	return content, nil
}

func (r *Ring) unseal(content []byte, at Place, binding []byte) ([]byte, error) {
	const head = idBytes + chacha20poly1305.NonceSizeX
	if len(content) < head {
		return nil, ErrDamaged
	}
	s, err := r.find(content[:idBytes])
	if err != nil {
		return nil, err
	}
	plain, err := s.aead.Open(nil, content[idBytes:head], content[head:], at.with(binding))
	if err != nil {
		return nil, ErrDamaged
	}
	return plain, nil
}

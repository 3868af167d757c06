package httpmsg

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// spool is a temporary file for one large body. It is encrypted under a key that
// only this process's memory holds, so no request is left readable on the disk.
type spool struct {
	file  *os.File
	block cipher.Block
}

func newSpool() (*spool, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "idemkit-body-*")
	if err != nil {
		return nil, err
	}
	// Without a name the file cannot outlive even a killed process. Windows
	// refuses this, and relies on close.
	_ = os.Remove(file.Name())
	return &spool{file, block}, nil
}

// fill writes head, which it overwrites, and then the rest of the body.
func (s *spool) fill(head []byte, rest io.Reader) (size int64, err error) {
	stream := s.streamAt(0)
	write := func(b []byte) error {
		stream.XORKeyStream(b, b)
		n, err := s.file.Write(b)
		size += int64(n)
		return err
	}
	err = write(head)
	for buffer := make([]byte, 64<<10); err == nil; {
		n, readErr := rest.Read(buffer)
		if err = write(buffer[:n]); err == nil {
			err = readErr
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return size, err
}

// ReadAt implements [io.ReaderAt].
func (s *spool) ReadAt(b []byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(b, offset)
	s.streamAt(offset).XORKeyStream(b[:n], b[:n])
	return n, err
}

func (s *spool) streamAt(offset int64) cipher.Stream {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(s.block, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:offset%aes.BlockSize])
	return stream
}

func (s *spool) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

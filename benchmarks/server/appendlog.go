package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/gofiber/fiber/v2"
)

// appendLog is the limit for durable middleware. It only appends each key and
// response to a file, with one sync for all the requests that wait together.
// It has no index and no claim, so it can neither replay nor stop a duplicate.
type appendLog struct {
	file *os.File
	// wake holds one token for the batch that is filling.
	wake chan struct{}

	mu      sync.Mutex
	filling *batch
}

// batch is what one write and one sync take to the disk.
type batch struct {
	lines  []byte
	synced chan struct{}
	err    error
}

func (c *contender) useAppendLog(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	l := &appendLog{file: file, wake: make(chan struct{}, 1)}
	go l.syncBatches()
	c.fiberOnly, c.close = l.serve, file.Close
	c.check = func() error {
		content, err := os.ReadFile(path)
		if lines, runs := bytes.Count(content, []byte("\n")), c.runs.Load(); err == nil && uint64(lines) != runs {
			return fmt.Errorf("%d runs of the handler left %d lines", runs, lines)
		}
		return err
	}
	return nil
}

func (l *appendLog) serve(c *fiber.Ctx) error {
	if err := c.Next(); err != nil {
		return err
	}
	l.mu.Lock()
	if l.filling == nil {
		l.filling = &batch{synced: make(chan struct{})}
		l.wake <- struct{}{}
	}
	b := l.filling
	b.lines = fmt.Appendf(b.lines, "%s %s\n", c.Get(keyHeader), c.Response().Body())
	l.mu.Unlock()
	<-b.synced
	return b.err
}

func (l *appendLog) syncBatches() {
	for range l.wake {
		l.mu.Lock()
		b := l.filling
		l.filling = nil
		l.mu.Unlock()
		_, err := l.file.Write(b.lines)
		b.err = errors.Join(err, l.file.Sync())
		close(b.synced)
	}
}

package routers

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"mime/multipart"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// fastCall is a call on either version of fiber.
type fastCall struct {
	fast   *fasthttp.RequestCtx
	get    func() context.Context
	set    func(context.Context)
	native context.Context
	err    error
}

func (c *fastCall) run(h adaptertest.Handler) error {
	h(c)
	return c.err
}

func (c *fastCall) around(l adaptertest.Layer, next func() error) error {
	l.Func(c, func() { c.err = next() })
	return c.err
}

func (c *fastCall) Context() context.Context       { return c.get() }
func (c *fastCall) Native() context.Context        { return c.native }
func (c *fastCall) SetContext(ctx context.Context) { c.set(ctx) }
func (c *fastCall) Header(name string) string      { return string(c.fast.Request.Header.Peek(name)) }
func (c *fastCall) Form() (*multipart.Form, error) { return c.fast.MultipartForm() }
func (c *fastCall) AddHeader(name, value string)   { c.fast.Response.Header.Add(name, value) }
func (c *fastCall) DelHeader(name string)          { c.fast.Response.Header.Del(name) }
func (c *fastCall) Fail(f adaptertest.Failure)     { c.err = f }

func (c *fastCall) Body() io.Reader {
	if c.fast.Request.IsBodyStream() {
		return c.fast.RequestBodyStream()
	}
	return bytes.NewReader(c.fast.PostBody())
}

func (c *fastCall) Reply(status int, body string) {
	c.fast.SetStatusCode(status)
	c.fast.Response.AppendBodyString(body)
}

func (c *fastCall) Stream(status int, body io.Reader) {
	c.fast.SetStatusCode(status)
	c.fast.SetBodyStream(body, -1)
}

func (c *fastCall) Events(status int, write func(context.Context, adaptertest.Send)) {
	ctx := c.Context()
	c.fast.SetStatusCode(status)
	c.fast.SetBodyStreamWriter(func(w *bufio.Writer) {
		defer func() {
			if recover() != nil {
				core.Discard(ctx)
			}
		}()
		write(ctx, func(event string) error {
			_, _ = w.WriteString(event) // Flush reports its error.
			return w.Flush()
		})
	})
}

func (c *fastCall) Return(err error) { c.err = err }

func (c *fastCall) StreamWithTrailer(status int, body, name, value string) {
	c.err = c.fast.Response.Header.AddTrailer(name)
	c.AddHeader(name, value)
	c.Stream(status, strings.NewReader(body))
}

package idemgin

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/internal/nethttp"
)

// writer gives the recorder gin's manners: the status stays open to change
// until the first write.
type writer struct {
	*nethttp.Recorder
	ctx    context.Context
	status int
	size   int
	// statusSet tells a 200 that the handler chose from the default.
	statusSet bool
	// broken ends what CloseNotify returned.
	broken context.CancelFunc
}

var _ gin.ResponseWriter = (*writer)(nil)

func (w *writer) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status, w.statusSet = status, true
	}
}

func (w *writer) WriteHeaderNow() { w.Recorder.WriteHeader(w.status) }

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.Recorder.Write(p)
	w.size += n
	if err != nil && w.broken != nil {
		w.broken()
	}
	return n, err
}

func (w *writer) WriteString(s string) (int, error) { return w.Write([]byte(s)) }

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	w.WriteHeaderNow()
	return w.Recorder.FlushError()
}

func (w *writer) Status() int { return w.status }

func (w *writer) Written() bool { return w.Committed() }

func (w *writer) Size() int {
	if !w.Written() {
		return -1
	}
	return w.size
}

func (w *writer) Pusher() http.Pusher { return nil }

// CloseNotify follows the handler's context, which a hang-up does not cancel if
// there is a key. A failed write fires it too, or c.Stream could go on forever.
func (w *writer) CloseNotify() <-chan bool {
	if w.broken == nil {
		w.ctx, w.broken = context.WithCancel(w.ctx)
	}
	closed := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { closed <- true })
	return closed
}

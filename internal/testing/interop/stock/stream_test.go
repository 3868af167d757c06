package stock

import (
	"testing"

	"github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// gin's recovery swallows http.ErrAbortHandler, and this gzip has no Unwrap.
func TestAStreamFlowsAndBreaksOffThroughGinsGzipAndRecovery(t *testing.T) {
	const event = "event:word\ndata:tea\n\n"
	site, router, panics := adaptertest.NewSite(t, core.Config{}), gin.New(), make(chan bool)
	router.Use(gin.RecoveryWithWriter(nil), gzip.Gzip(gzip.DefaultCompression), idemgin.New(site.Engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
	router.POST("/things", func(c *gin.Context) {
		c.SSEvent("word", "tea")
		c.Writer.Flush()
		if <-panics {
			panic("on purpose")
		}
	})
	site.Listen(adaptertest.HTTP(router))
	request := adaptertest.Post.With("Accept-Encoding", "gzip")

	feed := site.Open(request).Gets(event)
	feed.Has("Content-Encoding", "gzip")
	panics <- true
	feed.BreaksOff()

	feed = site.Open(request).Gets(event)
	panics <- false
	feed.Ends("").Fresh(200)
	site.Do(adaptertest.Post).Replayed(200).Says(event)
}

// Package routers builds the suite's app on each router. It is apart from the
// adapters' own tests so that one test can set the routers against each other.
package routers

import (
	"errors"
	"net/http"

	"github.com/idemkit/idemkit/internal/testing/adaptertest"
)

// All are the six routers.
var All = []adaptertest.Router{HTTP, Gin, Echo, Echo5, Fiber, Fiber3}

// render is the app's error handler. It knows nothing of committed responses
// and only appends, so that a second rendering would show.
func render(c adaptertest.Call, err error) bool {
	failure, ok := errors.AsType[adaptertest.Failure](err)
	if ok {
		c.AddHeader("Content-Type", "text/plain")
		c.Reply(int(failure), failure.Error())
	}
	return ok
}

// routes calls add for each route of an app. below is the router's wildcard.
func routes(below string, add func(method, path string)) {
	for _, method := range adaptertest.Methods {
		add(method, "/things")
		add(method, "/things/"+below)
	}
	add(http.MethodGet, "/readonly")
}

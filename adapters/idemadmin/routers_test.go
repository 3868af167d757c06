package idemadmin_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	fiber3 "github.com/gofiber/fiber/v3"
	adaptor3 "github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/labstack/echo/v4"
	echo5 "github.com/labstack/echo/v5"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestItWorksUnderAPrefixOnEveryRouter(t *testing.T) {
	const path = "/staff/keys"
	serve := func(t *testing.T, router http.Handler) string {
		server := httptest.NewServer(router)
		t.Cleanup(server.Close)
		return server.URL
	}
	listen := func(t *testing.T, serve func(net.Listener) error, stop func() error) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testdb.Must(t, err)
		go serve(listener) //nolint:errcheck // If it fails, so do the requests.
		t.Cleanup(func() { testdb.Must(t, stop()) })
		return "http://" + listener.Addr().String()
	}
	for name, mount := range map[string]func(*testing.T, http.Handler) string{
		"StripPrefix": func(t *testing.T, h http.Handler) string { return serve(t, http.StripPrefix(path, h)) },
		"gin": func(t *testing.T, h http.Handler) string {
			gin.SetMode(gin.TestMode)
			router := gin.New()
			router.Any(path, gin.WrapH(h))
			return serve(t, router)
		},
		"echo": func(t *testing.T, h http.Handler) string {
			router := echo.New()
			router.Any(path, echo.WrapHandler(h))
			return serve(t, router)
		},
		"echo5": func(t *testing.T, h http.Handler) string {
			router := echo5.New()
			router.Any(path, echo5.WrapHandler(h))
			return serve(t, router)
		},
		"fiber": func(t *testing.T, h http.Handler) string {
			app := fiber.New(fiber.Config{DisableStartupMessage: true})
			app.All(path, adaptor.HTTPHandler(h))
			return listen(t, app.Listener, app.Shutdown)
		},
		"fiber3": func(t *testing.T, h http.Handler) string {
			app := fiber3.New()
			app.All(path, adaptor3.HTTPHandler(h))
			return listen(t, func(l net.Listener) error { return app.Listener(l, fiber3.ListenConfig{DisableStartupMessage: true}) }, app.Shutdown)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, testdb.SQLite(t))
			s.park("checkout", "thé & <b>", "tea", "declined")
			origin := mount(t, idemadmin.New(s.admin, open))
			question := visit(t, "GET", origin+path, "").find("thé & <b>").click("Cancel…")
			question.confirm("Origin", "https://other.example").shows(403)
			after := question.confirm("Origin", origin).shows(200, "thé & <b>", "cancelled").click("idemkit").shows(200, "Nothing needs attention")
			if after.Request.URL.Path != path || after.Header.Get("Content-Type") != "text/html; charset=utf-8" {
				t.Errorf("ended at %s with %v", after.Request.URL, after.Header)
			}
		})
	}
}

package idemecho5_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/labstack/echo/v5"

	"github.com/idemkit/idemkit/adapters/idemecho5"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/core/memstore"
)

func Example() {
	// A real app opens a sqlitestore or a pgstore, which survive a restart.
	engine, err := core.New(core.Config{Store: memstore.New()})
	if err != nil {
		log.Fatal(err)
	}
	orders := 0
	e := echo.New()
	e.Use(idemecho5.New(engine, idemecho5.Options{Scope: idemecho5.ByAuthorization}))
	e.POST("/orders", func(c *echo.Context) error {
		orders++
		return c.JSON(http.StatusCreated, map[string]int{"id": orders})
	})

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set("Authorization", "Bearer demo")
		r.Header.Set("Idempotency-Key", "first-order")
		w := httptest.NewRecorder()
		e.ServeHTTP(w, r)
		fmt.Printf("%d orders=%d replayed=%q\n", w.Code, orders, w.Header().Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 orders=1 replayed=""
	// 201 orders=1 replayed="true"
}

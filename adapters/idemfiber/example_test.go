package idemfiber_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gofiber/fiber/v2"

	"github.com/idemkit/idemkit/adapters/idemfiber"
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
	app := fiber.New()
	app.Use(idemfiber.New(engine, idemfiber.Options{Scope: idemfiber.ByAuthorization}))
	app.Post("/orders", func(c *fiber.Ctx) error {
		orders++
		return c.Status(http.StatusCreated).JSON(fiber.Map{"id": orders})
	})

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set("Authorization", "Bearer demo")
		r.Header.Set("Idempotency-Key", "first-order")
		response, err := app.Test(r)
		if err != nil {
			log.Fatal(err)
		}
		response.Body.Close()
		fmt.Printf("%d orders=%d replayed=%q\n", response.StatusCode, orders, response.Header.Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 orders=1 replayed=""
	// 201 orders=1 replayed="true"
}

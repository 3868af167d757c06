// Command fiber is the shortest fiber app with a write that is safe to retry.
package main

import (
	"cmp"
	"crypto/rand"
	"log"
	"os"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/idemkit/idemkit/adapters/idemfiber"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	store, err := sqlitestore.Open("app.db", sqlitestore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	// With Wait a duplicate gets the first answer, not a 409 that few clients retry.
	engine, err := core.New(core.Config{Store: store, Wait: 10 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	app := fiber.New()
	app.Use(idemfiber.New(engine, idemfiber.Options{Scope: idemfiber.ByAuthorization}))
	app.Post("/orders", func(c *fiber.Ctx) error {
		return c.Status(201).JSON(fiber.Map{"id": rand.Text()})
	})
	log.Print(app.Listen(cmp.Or(os.Getenv("ADDR"), "127.0.0.1:8080")))
}

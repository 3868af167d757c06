// Command echo is the shortest echo app with a write that is safe to retry.
package main

import (
	"cmp"
	"crypto/rand"
	"log"
	"os"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/idemkit/idemkit/adapters/idemecho"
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

	e := echo.New()
	e.Use(idemecho.New(engine, idemecho.Options{Scope: idemecho.ByAuthorization}))
	e.POST("/orders", func(c echo.Context) error {
		return c.JSON(201, echo.Map{"id": rand.Text()})
	})
	log.Print(e.Start(cmp.Or(os.Getenv("ADDR"), "127.0.0.1:8080")))
}

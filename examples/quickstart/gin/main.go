// Command gin is the shortest gin app with a write that is safe to retry.
package main

import (
	"cmp"
	"crypto/rand"
	"log"
	"os"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/idemgin"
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

	router := gin.Default()
	router.Use(idemgin.New(engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
	router.POST("/orders", func(c *gin.Context) {
		c.JSON(201, gin.H{"id": rand.Text()})
	})
	log.Print(router.Run(cmp.Or(os.Getenv("ADDR"), "127.0.0.1:8080")))
}

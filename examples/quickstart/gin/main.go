// Command gin is the shortest gin app with a write that is safe to retry.
package main

import (
	"cmp"
	"crypto/rand"
	"log"
	"os"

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
	engine, err := core.New(core.Config{Store: store})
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

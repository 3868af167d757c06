// Command stripe serves a corner of a Stripe-shaped API under core.Stripe, so
// that Stripe's own SDKs retry against it as they do against Stripe. Each
// Authorization header is an account; nothing checks it.
//
//	curl -i localhost:8080/v1/customers -u demo: -H 'Idempotency-Key: 1' -d name=Ana
package main

import (
	"crypto/rand"
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/idemgin"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/interop/internal/program"
	"github.com/idemkit/idemkit/sqlitestore"
)

type customer struct {
	ID     string `json:"id"`
	Object string `json:"object"`
	Name   string `json:"name"`
}

func main() { program.Main("stripe.db", newApp) }

func newApp(store *sqlitestore.Store) (http.Handler, error) {
	if _, err := store.DB().Exec(`CREATE TABLE IF NOT EXISTS customers (id TEXT PRIMARY KEY, name TEXT NOT NULL)`); err != nil {
		return nil, err
	}
	// stripe-go does not retry the 409 that a duplicate would get without Wait.
	engine, err := core.New(core.Config{Store: store, Policy: core.Stripe(), Atomic: true, Wait: 10 * time.Second})
	if err != nil {
		return nil, err
	}
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(gin.Recovery(), idemgin.New(engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
	router.POST("/v1/customers", createCustomer)
	return router, nil
}

func createCustomer(c *gin.Context) {
	created := customer{ID: "cus_" + rand.Text(), Object: "customer", Name: c.PostForm("name")}
	if created.Name == "" {
		core.Discard(c) // As at Stripe, a request that fails validation does not use up its key.
		fail(c, http.StatusBadRequest, "invalid_request_error", "A customer needs a name.")
		return
	}
	tx, err := core.Tx(c)
	if err == nil {
		_, err = tx.ExecContext(c.Request.Context(), `INSERT INTO customers VALUES (?, ?)`, created.ID, created.Name)
	}
	if err != nil {
		log.Printf("database: %q", err)
		fail(c, http.StatusInternalServerError, "api_error", "The customer could not be saved.")
		return
	}
	c.JSON(http.StatusOK, created)
}

func fail(c *gin.Context, status int, kind, message string) {
	c.JSON(status, gin.H{"error": gin.H{"type": kind, "message": message}})
}

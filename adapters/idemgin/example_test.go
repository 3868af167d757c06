package idemgin_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/gin-gonic/gin"

	"github.com/idemkit/idemkit/adapters/idemgin"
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
	router := gin.New()
	router.Use(idemgin.New(engine, idemgin.Options{Scope: idemgin.ByAuthorization}))
	router.POST("/orders", func(c *gin.Context) {
		orders++
		c.JSON(http.StatusCreated, gin.H{"id": orders})
	})

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/orders", nil)
		r.Header.Set("Authorization", "Bearer demo")
		r.Header.Set("Idempotency-Key", "first-order")
		w := httptest.NewRecorder()
		router.ServeHTTP(w, r)
		fmt.Printf("%d orders=%d replayed=%q\n", w.Code, orders, w.Header().Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 orders=1 replayed=""
	// 201 orders=1 replayed="true"
}

// Command gorm runs existing GORM code in atomic mode, transactions and all.
// It needs only the store's JoinedDB, and the request's context.
//
//	curl -i localhost:8080/orders -H 'Authorization: Bearer demo' \
//	    -H 'Idempotency-Key: 1' --json '{"product":"mug","quantity":2}'
package main

import (
	"errors"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/idemkit/idemkit/adapters/idemecho"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/interop/internal/program"
	"github.com/idemkit/idemkit/sqlitestore"
)

func main() { program.Main("shop.db", newApp) }

func newApp(store *sqlitestore.Store) (http.Handler, error) {
	db, err := openShop(store)
	if err != nil {
		return nil, err
	}
	engine, err := core.New(core.Config{Store: store, Atomic: true, Wait: 10 * time.Second})
	if err != nil {
		return nil, err
	}
	e := echo.New()
	e.Use(idemecho.New(engine, idemecho.Options{Scope: idemecho.ByAuthorization}))
	e.POST("/orders", func(c echo.Context) error { return postOrder(c, db) })
	return e, nil
}

func openShop(store *sqlitestore.Store) (*gorm.DB, error) {
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: store.JoinedDB()}))
	if err != nil {
		return nil, err
	}
	if err := db.AutoMigrate(&product{}, &order{}); err != nil {
		return nil, err
	}
	return db, db.Clauses(clause.OnConflict{DoNothing: true}).Create([]product{{"mug", 100}, {"sticker", 1}}).Error
}

func postOrder(c echo.Context, db *gorm.DB) error {
	var wanted order
	if err := c.Bind(&wanted); err != nil {
		return err
	}
	if wanted.Quantity < 1 {
		return echo.NewHTTPError(http.StatusUnprocessableEntity, "quantity must be at least 1")
	}
	db = db.WithContext(c.Request().Context())
	o := &order{Product: wanted.Product, Quantity: wanted.Quantity}
	if err := placeOrder(db, o); errors.Is(err, errOutOfStock) {
		return echo.NewHTTPError(http.StatusConflict, err.Error())
	} else if err != nil {
		return err
	}
	if err := addGift(db, o); err != nil {
		return err
	}
	return c.JSON(http.StatusCreated, o)
}

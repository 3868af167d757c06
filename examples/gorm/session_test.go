package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"gorm.io/gorm"

	"github.com/idemkit/idemkit/adapters/idemhttp"
	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/sqlitestore"
)

// afterRequest runs work in a request that ends with status, and returns the
// products of the orders that are then in the database.
func afterRequest(t *testing.T, status int, work func(*gorm.DB) error) (products []string) {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "shop.db"), sqlitestore.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	db, shopErr := openShop(store)
	engine, err := core.New(core.Config{Store: store, Atomic: true})
	if err := errors.Join(shopErr, err); err != nil {
		t.Fatal(err)
	}
	middleware := idemhttp.New(engine, idemhttp.Options{Scope: idemhttp.ByAuthorization})
	response := httptest.NewRecorder()
	middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		session, err := inRequest(r.Context(), db)
		if err == nil {
			err = work(session)
		}
		if err != nil {
			t.Error(err)
		}
		w.WriteHeader(status)
	})).ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", nil))

	if err := db.Model(&order{}).Order("id").Pluck("product", &products).Error; err != nil || response.Code != status {
		t.Fatalf("got status %d and %v", response.Code, err)
	}
	return products
}

func add(db *gorm.DB, product string) error { return db.Create(&order{Product: product}).Error }

func TestGORMsWritesFollowTheRequestsTransaction(t *testing.T) {
	for name, c := range map[string]struct {
		work func(*gorm.DB) error
		kept []string
	}{
		"plain writes": {kept: []string{"a", "c"}, work: func(db *gorm.DB) error {
			b := &order{Product: "b"}
			return errors.Join(add(db, "a"), db.Create(b).Error, db.Model(b).Update("product", "c").Error)
		}},
		"two writes on one chain": {kept: []string{"c"}, work: func(db *gorm.DB) error {
			chain := db.Model(&order{}).Where("id > 0")
			return errors.Join(add(db, "a"), chain.Update("product", "b").Error, chain.Update("product", "c").Error)
		}},
		"a nested transaction that fails": {kept: []string{"a", "c"}, work: func(db *gorm.DB) error {
			return db.Transaction(func(tx *gorm.DB) error {
				err := add(tx, "a")
				_ = tx.Transaction(func(tx *gorm.DB) error { return errors.Join(add(tx, "b"), errOutOfStock) })
				return errors.Join(err, add(tx, "c"))
			})
		}},
		"Begin with a deferred Rollback": {kept: []string{"a"}, work: func(db *gorm.DB) error {
			tx := db.Begin()
			defer tx.Rollback()
			return errors.Join(add(tx, "a"), tx.Commit().Error)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := afterRequest(t, http.StatusCreated, c.work); !slices.Equal(got, c.kept) {
				t.Errorf("a 201 left %q, want %q", got, c.kept)
			}
			if got := afterRequest(t, http.StatusInternalServerError, c.work); len(got) > 0 {
				t.Errorf("a 500 left %q", got)
			}
		})
	}
}

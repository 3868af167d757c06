package main

import (
	"crypto/sha256"
	"net/http"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/core"
)

// adminPage is where support retries or cancels a parked checkout.
func adminPage(admin core.Admin, password string) http.Handler {
	authorize := func(r *http.Request) bool {
		_, given, _ := r.BasicAuth()
		// Comparing hashes leaks nothing of the password through timing.
		return sha256.Sum256([]byte(given)) == sha256.Sum256([]byte(password))
	}
	page := idemadmin.New(admin, idemadmin.Options{Authorize: authorize})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !authorize(r) { // The page would answer 403, and a browser asks for a password only after a 401.
			w.Header().Set("WWW-Authenticate", `Basic realm="shop"`)
			http.Error(w, "the password is wrong or missing", http.StatusUnauthorized)
			return
		}
		page.ServeHTTP(w, r)
	})
}

package idemadmin_test

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/idemkit/idemkit/adapters/idemadmin"
	"github.com/idemkit/idemkit/sqlitestore"
)

func Example() {
	dir, err := os.MkdirTemp("", "idemadmin")
	if err != nil {
		log.Fatal(err)
	}
	store, err := sqlitestore.Open(filepath.Join(dir, "app.db"), sqlitestore.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	defer store.Close()

	// Use the check that guards your app's other pages for staff.
	isStaff := func(r *http.Request) bool {
		session, err := r.Cookie("session")
		return err == nil && subtle.ConstantTimeCompare([]byte(session.Value), []byte("a-staff-session")) == 1
	}
	mux := http.NewServeMux()
	mux.Handle("/support/keys", idemadmin.New(store.Admin(), idemadmin.Options{Authorize: isStaff}))

	for _, session := range []string{"a-customer-session", "a-staff-session"} {
		request, response := httptest.NewRequest("GET", "/support/keys", nil), httptest.NewRecorder()
		request.AddCookie(&http.Cookie{Name: "session", Value: session})
		mux.ServeHTTP(response, request)
		fmt.Println(session, response.Code)
	}
	// Output:
	// a-customer-session 403
	// a-staff-session 200
}

package idemclient_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"github.com/idemkit/idemkit/adapters/idemclient"
)

func Example() {
	var keys sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, again := keys.LoadOrStore(r.Header.Get("Idempotency-Key"), true); !again {
			fmt.Println("a new key, but the server is busy")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Println("the same key again")
		w.WriteHeader(http.StatusCreated)
	}))
	defer server.Close()

	client := &http.Client{Transport: idemclient.New(idemclient.Options{})}
	response, err := client.Post(server.URL, "application/json", strings.NewReader(`{"item":"tea"}`))
	if err != nil {
		log.Println(err)
		return
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output:
	// a new key, but the server is busy
	// the same key again
	// 201 Created
}

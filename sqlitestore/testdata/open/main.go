// Command open opens the store that its argument names.
package main

import (
	"log"
	"os"

	"github.com/idemkit/idemkit/sqlitestore"
)

func main() {
	if _, err := sqlitestore.Open(os.Args[1], sqlitestore.Options{}); err != nil {
		log.Fatal(err)
	}
}

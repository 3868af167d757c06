// Shop is the server that the tests of package deploytest link, once for each change.
package main

import (
	"log"

	"github.com/idemkit/idemkit/internal/testing/deploytest"
)

// change is set by the linker, so each value makes another executable.
var change string

func main() {
	if err := deploytest.Serve(deploytest.Change(change)); err != nil {
		log.Fatal(err)
	}
}

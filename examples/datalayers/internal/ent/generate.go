//go:build ignore

// This program generates the package, without ent's migrations and all that they
// import. Run it here, with GOWORK=off: go run -mod=mod generate.go
package main

import (
	"log"
	"os"

	"entgo.io/ent/entc"
	"entgo.io/ent/entc/gen"
)

func main() {
	storage, err := gen.NewStorage("sql")
	if err != nil {
		log.Fatal(err)
	}
	storage.SchemaMode &^= gen.Migrate
	if err := entc.Generate("./schema", &gen.Config{Storage: storage}); err != nil {
		log.Fatal(err)
	}
	for _, unused := range []string{"enttest", "hook", "runtime"} {
		if err := os.RemoveAll(unused); err != nil {
			log.Fatal(err)
		}
	}
}

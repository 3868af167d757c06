// Command nilblob prints the type that the driver "sqlite" gives a nil []byte.
package main

import (
	"database/sql"
	"fmt"
	"log"
)

func main() {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		log.Fatal(err)
	}
	var stored string
	if err := db.QueryRow(`SELECT typeof(?)`, []byte(nil)).Scan(&stored); err != nil {
		log.Fatal(err)
	}
	fmt.Println(stored)
}

// Command server is one contender of the benchmark. It prints its address, and
// serves until its standard input ends. Then it prints how often the handler ran.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime/pprof"
)

func main() {
	router := flag.String("router", "fiber", "fiber, gin or echo")
	middleware := flag.String("middleware", "none", "none, in-memory, textbook, sqlite, insert-update or postgres")
	db := flag.String("db", "", "the SQLite file or the PostgreSQL URL")
	insert := flag.Bool("insert", false, "the handler inserts a row: for textbook, and for sqlite in atomic mode")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()

	c, err := newContender(*middleware, *db, *insert)
	if err == nil {
		err = errors.Join(serve(c, *router, *profile), c.close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(c *contender, router, profile string) error {
	start, known := routers[router]
	if !known || router != "fiber" && c.fiberOnly != nil {
		return fmt.Errorf("this middleware does not run on -router %q", router)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	go func() { log.Fatal(start(c, listener)) }()
	fmt.Println(listener.Addr())

	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if err := c.checkRows(context.Background()); err != nil {
		return err
	}
	fmt.Println(c.runs.Load())
	return nil
}

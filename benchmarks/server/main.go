// Command server is one contender of the benchmark. It prints its address, and
// serves until its standard input ends. Then it prints how often the handler ran.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime/pprof"
)

type options struct {
	router, middleware, db, driver, work, profile string
	sealed                                        bool
	queue, drain                                  int
}

func main() {
	var o options
	flag.StringVar(&o.router, "router", "fiber", "fiber, gin or echo")
	flag.StringVar(&o.middleware, "middleware", "none", "none, in-memory, append, textbook, sqlite, insert-update or postgres")
	flag.StringVar(&o.db, "db", "", "the SQLite file or the PostgreSQL URL")
	flag.StringVar(&o.driver, "driver", "", "on sqlite, the name to give OpenDriver: sqlite, in a build with the tag modernc")
	flag.StringVar(&o.work, "work", "", "what the handler does before it answers: insert, read-insert, steps or job; or queue, which has no handler")
	flag.BoolVar(&o.sealed, "sealed", false, "on sqlite, set Config.Secrets")
	flag.IntVar(&o.queue, "queue", 0, "with -work queue, queue this many jobs, and run none")
	flag.IntVar(&o.drain, "drain", 0, "with -work queue, run Finish until this many jobs are done")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile to this file")
	flag.Parse()

	c, err := newContender(o)
	if err == nil {
		err = errors.Join(c.run(), c.close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (c *contender) run() error {
	if c.profile != "" {
		file, err := os.Create(c.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	start := c.listen
	if c.work == "queue" {
		start = c.workOnQueue
	}
	if err := start(); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if c.check != nil {
		if err := c.check(); err != nil {
			return err
		}
	}
	fmt.Println(c.runs.Load())
	return nil
}

func (c *contender) listen() error {
	start, known := routers[c.router]
	if !known || c.router != "fiber" && c.fiberOnly != nil {
		return fmt.Errorf("this middleware does not run on -router %q", c.router)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { log.Fatal(start(c, listener)) }()
	fmt.Println(listener.Addr())
	return nil
}

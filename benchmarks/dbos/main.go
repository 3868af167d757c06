//go:build dbos

// Command dbos is the contender that runs three steps on DBOS, a workflow
// engine. It talks to the harness as the command server does.
//
// DBOS brings a second SQLite, which is slow to compile. The build tag keeps it
// out of every build but the benchmark's.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	_ "github.com/dbos-inc/dbos-transact-golang/dbos/driver/sqlite" // the driver "sqlite"
	"github.com/gofiber/fiber/v2"

	"github.com/idemkit/idemkit/benchmarks/internal/load"
)

var (
	runs  atomic.Uint64
	steps load.Steps
)

func main() {
	path := flag.String("db", "", "the SQLite file")
	flag.Parse()
	if err := run(*path); err != nil {
		log.Fatal(err)
	}
}

func run(path string) error {
	// These are DBOS's own settings, except that it would choose synchronous=NORMAL.
	db, err := sql.Open("sqlite", path+"?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=foreign_keys(ON)"+
		"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1) // a little faster than its default of 8, whose writers sleep on the lock
	// With no Conductor key and no enterprise feature, DBOS uses no network.
	engine, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "bench", SQLiteSystemDB: db,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(engine, workflow)
	if err := dbos.Launch(engine); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go func() { log.Fatal(newApp(engine).Listener(listener)) }()
	fmt.Println(listener.Addr())

	_, err = io.Copy(io.Discard, os.Stdin)
	if err := errors.Join(err, steps.Check(runs.Load()), checkSynchronous(db), dbos.Shutdown(engine, 5*time.Second)); err != nil {
		return err
	}
	fmt.Println(runs.Load())
	return nil
}

// newApp uses the request's key as the workflow's id, which is how DBOS runs it once.
func newApp(engine dbos.Context) *fiber.App {
	app := fiber.New(fiber.Config{DisableStartupMessage: true})
	app.Post(load.Path, func(ctx *fiber.Ctx) error {
		key := string(ctx.Request().Header.Peek("Idempotency-Key"))
		handle, err := dbos.RunWorkflow(engine, workflow, string(ctx.BodyRaw()), dbos.WithWorkflowID(key))
		if err != nil {
			return err
		}
		answer, err := handle.GetResult()
		if err != nil {
			return err
		}
		ctx.Set(fiber.HeaderContentType, fiber.MIMEApplicationJSON)
		return ctx.Status(http.StatusCreated).SendString(answer)
	})
	return app
}

func workflow(ctx dbos.Context, body string) (string, error) {
	err := steps.Take(func(name string, work func() int64) (int64, error) {
		return dbos.RunAsStep(ctx, func(context.Context) (int64, error) { return work(), nil }, dbos.WithStepName(name))
	})
	if err != nil {
		return "", err
	}
	return string(load.Answer([]byte(body), runs.Add(1))), nil
}

// checkSynchronous shows that DBOS did not weaken the connection that it was given.
func checkSynchronous(db *sql.DB) error {
	const full = 2
	var level int
	err := db.QueryRow(`PRAGMA synchronous`).Scan(&level)
	if err == nil && level != full {
		err = fmt.Errorf("the connection has synchronous=%d, not FULL", level)
	}
	return err
}

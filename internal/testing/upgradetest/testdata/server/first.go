//go:build first

package main

import (
	"context"
	"net/http"

	"github.com/idemkit/idemkit/core"
)

// The first release has no secrets, no Do and no steps.

func addFlags(*core.Config) {}

func addRoutes(_ *core.Engine, orders http.Handler) http.Handler { return orders }

func prepare(context.Context) string { return "" }

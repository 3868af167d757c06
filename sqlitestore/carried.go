package sqlitestore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/idemkit/idemkit/internal/sqltext"
	"github.com/idemkit/idemkit/internal/txctx"
	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
)

// carriedPragmas are those that an app has left set on a connection of its pool.
// With SetMaxOpenConns(1) it expects them to hold for all its statements, so they
// are carried over to the writer, which runs the requests', and to new connections.
type carriedPragmas struct {
	values sync.Map // by name
	// changed tells the writer that it has yet to apply them.
	changed atomic.Bool
	// keepsForeignKeys says that a connection opens with them on. A migration that
	// then turns them off does so for itself, and not for the requests.
	keepsForeignKeys atomic.Bool
}

// decideResults are the pragmas that are carried: those that change what a statement does.
var decideResults = []string{"foreign_keys", "recursive_triggers", "case_sensitive_like"}

func (c *carriedPragmas) applyTo(conn *anydriver.Conn) (err error) {
	c.values.Range(func(name, value any) bool {
		err = conn.Run("PRAGMA " + name.(string) + " = " + value.(string))
		return err == nil
	})
	return err
}

// notePragmas comes before each query. What a request sets is never carried.
func (p *pooled) notePragmas(ctx context.Context, text sqltext.Query) {
	for _, pragma := range text.Pragmas {
		if slices.Contains(decideResults, pragma.Name) && txctx.From(ctx) == nil && txctx.OnGoroutine() == nil {
			p.pragmas = append(p.pragmas, pragma)
		}
	}
}

// IsValid is how database/sql tells a connection that its user is done with it.
func (p *pooled) IsValid() bool {
	for _, pragma := range p.pragmas {
		if value, _ := readPragma(p.Conn, pragma); value != "" && (pragma.Name != "foreign_keys" || !p.carried.keepsForeignKeys.Load()) {
			p.carried.values.Store(pragma.Name, value)
			p.carried.changed.Store(true)
		}
	}
	p.pragmas = nil
	return true
}

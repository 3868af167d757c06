package core_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

// journal is what has happened, in order.
type journal []string

// now is work that adds an entry.
func (j *journal) now(entry string) work {
	return func(context.Context) (string, error) {
		*j = append(*j, entry)
		return "", nil
	}
}

// afterCommit is work that has the entry added after its commit.
func (j *journal) afterCommit(entry string) work {
	return func(ctx context.Context) (string, error) {
		core.AfterCommit(ctx, func(context.Context) { *j = append(*j, entry) })
		return "", nil
	}
}

func TestAfterCommit(t *testing.T) {
	atomicSetups.run(t, map[string]func(setup){
		"it follows the commit of its step or Do, in order, and no replay": func(s setup) {
			var j journal
			s.gives("", "k", then(step("a", then(j.afterCommit("b"), s.writing, j.now("a"))), j.afterCommit("d"), j.afterCommit("e"), j.now("c")))
			s.gives("", "k", s.never)
			equal(s, "the journal", fmt.Sprint(j), "[a b c d e]")
		},
		"it never follows a failure": func(s setup) {
			var j journal
			s.fails(errWork, "k", then(j.afterCommit("error"), step("a", then(j.afterCommit("step"), failing))))
			s.gives("", "k", then(s.writing, j.afterCommit("discarded"), func(ctx context.Context) (string, error) {
				core.Discard(ctx)
				return "", nil
			}))
			var kept context.Context
			panics(s, func() {
				_, _ = s.do("k", then(s.writing, j.afterCommit("panic"), func(ctx context.Context) (string, error) {
					kept = ctx
					panic("on purpose")
				}))
			})
			_, _ = j.afterCommit("late")(kept)
			s.fails(errWork, "k", func(ctx context.Context) (string, error) { kept = ctx; return "", errWork })
			_, _ = j.afterCommit("late, with no transaction")(kept)
			equal(s, "the journal", fmt.Sprint(j), "[]")
		},
		"its context has the caller's values and the pool, and its panic undoes nothing": func(s setup) {
			type name struct{}
			var log strings.Builder
			s = s.with(func(c *core.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
			s.gives("written", "k", then(func(ctx context.Context) (string, error) {
				ctx, cancel := context.WithCancel(context.WithValue(ctx, name{}, s.Name()))
				defer cancel()
				core.AfterCommit(ctx, func(context.Context) { panic("on purpose") })
				core.AfterCommit(ctx, func(ctx context.Context) {
					s.holds(1)
					_, err := s.sql.JoinedDB().ExecContext(ctx, `INSERT INTO ledger VALUES ($1)`, ctx.Value(name{}))
					testdb.Must(s, err)
				})
				return "", nil
			}, s.writing))
			s.holds(2)
			equal(s, "the panic is logged", strings.Contains(log.String(), "on purpose"), true)
		},
		"with any other context it runs at once": func(s setup) {
			var j journal
			_, _ = j.afterCommit("a")(s.Context())
			s.with(func(c *core.Config) { c.Atomic = false }).fails(errWork, "k", then(j.afterCommit("b"), failing))
			var kept context.Context
			s.gives("", "k", then(func(ctx context.Context) (string, error) {
				kept = ctx
				return j.afterCommit("c")(core.Outside(ctx))
			}, j.now("d")))
			_, _ = j.afterCommit("e")(kept)
			equal(s, "the journal", fmt.Sprint(j), "[a b c d e]")
		},
	})
}

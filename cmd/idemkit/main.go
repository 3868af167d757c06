// Command idemkit inspects and mends an idemkit database. It is safe to run
// beside live servers.
//
//	idemkit --db app.db stats
//	idemkit --db app.db list
//	idemkit --db app.db find    KEY
//	idemkit --db app.db show    --scope SCOPE [--step NAME] KEY
//	idemkit --db app.db jobs    [--parked]
//	idemkit --db app.db retry   --scope SCOPE [--within 1h] KEY
//	idemkit --db app.db retry   --parked --job NAME
//	idemkit --db app.db cancel  --scope SCOPE KEY
//	idemkit --db app.db release --scope SCOPE KEY
//	idemkit --db app.db purge   --scope SCOPE
//	idemkit --db app.db copy    --to postgres://host/app
//	idemkit --db app.db backup  --to copy.db
//	idemkit openapi --policy ietf
//
// All but backup and openapi are also a Go API, [github.com/idemkit/idemkit/core.Admin].
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/core"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills, even during a read of standard input
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "idemkit:", printable(strings.TrimPrefix(err.Error(), "idemkit: ")))
		os.Exit(1)
	}
}

// tool holds the flags that every command has.
type tool struct {
	db   string
	json bool
}

func newRoot() *cobra.Command {
	t := new(tool)
	root := &cobra.Command{
		Use:           "idemkit",
		Short:         "Inspect and mend an idemkit database, beside live servers",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra's own messages quote arguments, which may hold a password or a token.
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return errors.New("unknown command; see idemkit --help")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%s; see %s --help", flagValue.ReplaceAllString(err.Error(), ""), cmd.CommandPath())
	})
	root.PersistentFlags().StringVar(&t.db, "db", "", "the database: a SQLite `path` or a postgres:// URL")
	root.PersistentFlags().BoolVar(&t.json, "json", false, "print JSON")
	root.AddCommand(t.stats(), t.list(), t.find(), t.show(), t.jobs(), t.retry(), t.cancel(),
		t.release(), t.purge(), t.copy(), t.backup(), openAPI())
	return root
}

// version is the module's version, as the go command stamped it.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" {
		return "(devel)"
	}
	return info.Main.Version
}

// flagValue matches the parts of pflag's errors that repeat what was typed.
var flagValue = regexp.MustCompile(`(?s) in -.*|: strconv.*|: ---.*|: --=.*| "(\\.|[^"\\])*" for`)

// action is a command's work. Its report is printed only if it succeeds.
type action func(ctx context.Context, admin core.Admin) (report, error)

// run makes cmd open the database and act on its records.
func (t *tool) run(cmd *cobra.Command, act action) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = exactly(0, "no arguments, only flags")
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		db, err := open(cmd.Context(), t.db, true)
		if err != nil {
			return fmt.Errorf("--db: %w", err)
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		result, err := act(cmd.Context(), db.Admin())
		if err != nil {
			return err
		}
		return write(cmd.OutOrStdout(), result, t.json)
	}
	return cmd
}

func exactly(n int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("%s takes %s; see %s --help", cmd.Name(), what, cmd.CommandPath())
		}
		return nil
	}
}

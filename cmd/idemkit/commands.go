package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/sqlstore"
)

func (t *tool) stats() *cobra.Command {
	cmd := &cobra.Command{Use: "stats", Short: "Count the records and jobs by state"}
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		stats, err := admin.Stats(ctx)
		return count(stats), err
	})
}

func (t *tool) list() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the keys that are running, abandoned or parked, or whose outcome is unknown"}
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		return collect(admin.List(ctx))
	})
}

func (t *tool) find() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "find KEY",
		Short: "List one key's records under every scope",
		Long:  "List one key's records under every scope, those of core.Do too. It reads all records.",
		Args:  oneKey,
	}
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		return collect(admin.Find(ctx, cmd.Flags().Arg(0)))
	})
}

func collect(entries iter.Seq2[core.Entry, error]) (report, error) {
	found := listing{}
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		found = append(found, describe(entry))
	}
	return found, nil
}

func (t *tool) release() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release --scope SCOPE KEY",
		Short: "Remove one key's record, so that its next request runs",
		Long: "Remove one key's record, steps and jobs, so that its next request runs from the start,\n" +
			"with new downstream keys. Check first that the earlier request had no effect; to\n" +
			"undo one that had, cancel the key first. It returns once live servers see the change.",
	}
	id := identify(cmd, true)
	force := cmd.Flags().Bool("force", false, "release a key whose request is still running")
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		return tally{"released": 1}, advise(admin.Release(ctx, *id, *force))
	})
}

func (t *tool) purge() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge --scope SCOPE",
		Short: "Erase what is stored of one caller's requests",
		Long: "Erase one caller's responses, results, steps, job inputs, fingerprints and paths.\n" +
			"Done and abandoned keys end as done: a request with one gets 410 and does not run,\n" +
			"and an unfinished job is never finished. Running requests and jobs are skipped.\n" +
			"It returns once live servers see the change.",
	}
	id := identify(cmd, false)
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		purged, err := admin.Purge(ctx, id.Scope)
		if err != nil {
			return nil, fmt.Errorf("stopped after %d responses: %w", purged, err)
		}
		return tally{"purged": purged}, nil
	})
}

func (t *tool) copy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy --to DB",
		Short: "Copy the records to another database",
		Long: "Give another database every record that it lacks, with its steps and jobs, creating\n" +
			"our tables there if need be. Stop the servers first: a running request arrives as\nabandoned. It is safe to repeat.",
	}
	to := cmd.Flags().String("to", "", "the destination: a SQLite `path` or a postgres:// URL")
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		// Opening it for writing would migrate an old format under the servers that still use it.
		if existing, err := open(ctx, *to, true); errors.Is(err, sqlstore.ErrOldFormat) {
			return nil, fmt.Errorf("--to: %w", err)
		} else if err == nil {
			_ = existing.Close()
		}
		destination, err := open(ctx, *to, false)
		if err != nil {
			return nil, fmt.Errorf("--to: %w", err)
		}
		copied, err := admin.CopyTo(ctx, destination)
		if err = errors.Join(err, destination.Close()); err != nil {
			return nil, fmt.Errorf("stopped after %d records; run it again to go on: %w", copied, err)
		}
		return tally{"copied": copied}, nil
	})
}

func advise(err error) error {
	switch {
	case errors.Is(err, core.ErrNotFound):
		return fmt.Errorf("%w; it may have expired, a key of core.Do needs --do, and with ByAuthorization the scope is "+
			"the whole header, as in \"Bearer TOKEN\"; idemkit find KEY looks under every scope", err)
	case errors.Is(err, core.ErrRunning):
		return fmt.Errorf("%w; wait, or use --force and accept that it may run twice", err)
	}
	return err
}

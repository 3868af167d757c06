package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idemkit/idemkit/core"
)

func (t *tool) stats() *cobra.Command {
	cmd := &cobra.Command{Use: "stats", Short: "Count the records by state"}
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		stats, err := admin.Stats(ctx)
		return counts(stats), err
	})
}

func (t *tool) list() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the running and abandoned keys"}
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		found := listing{}
		for entry, err := range admin.List(ctx) {
			if err != nil {
				return nil, err
			}
			found = append(found, describe(entry))
		}
		return found, nil
	})
}

func (t *tool) show() *cobra.Command {
	cmd := &cobra.Command{Use: "show --scope SCOPE KEY", Short: "Describe one key's record, without its response"}
	id := identify(cmd, true)
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
		entry, err := admin.Show(ctx, *id)
		return describe(entry), advise(err)
	})
}

func (t *tool) release() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release --scope SCOPE KEY",
		Short: "Remove one key's record, so that its next request runs",
		Long: "Remove one key's record, so that its next request runs. Check first that the\n" +
			"earlier request had no effect. It returns once live servers see the change.",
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
		Short: "Erase one caller's stored responses",
		Long: "Erase one caller's stored responses. The keys stay done: a retry gets 410 and\n" +
			"does not run. Running requests are skipped. It returns once live servers see\nthe change.",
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
		Long: "Give another database every record that it lacks, creating our tables there if\n" +
			"need be. Stop the servers first: a running request arrives as abandoned.\nIt is safe to repeat.",
	}
	to := cmd.Flags().String("to", "", "the destination: a SQLite `path` or a postgres:// URL")
	return t.run(cmd, func(ctx context.Context, admin core.Admin) (report, error) {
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
		return fmt.Errorf("%w; it may have expired, and with ByAuthorization the scope is the whole header, as in \"Bearer TOKEN\"", err)
	case errors.Is(err, core.ErrRunning):
		return fmt.Errorf("%w; wait, or use --force and accept that it may run twice", err)
	}
	return err
}

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func (t *tool) backup() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup --to FILE",
		Short: "Write a consistent copy of a SQLite database",
		Long: "Write a copy of the whole SQLite file, the app's tables too, as it is at one moment.\n" +
			"Servers go on meanwhile. It takes a file of any format, so run it before an upgrade.\n" +
			"The copy has mode 0600, and never replaces a file.",
	}
	to := cmd.Flags().String("to", "", "the `path` of the copy, which must not exist")
	cmd.Args = exactly(0, "no arguments, only flags")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		db, err := openToBackUp(cmd.Context(), t.db)
		if err != nil {
			return fmt.Errorf("--db: %w", err)
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		if *to == "" || connectionString.MatchString(*to) {
			return errors.New("--to: give the path of a new file")
		}
		size, err := writeBackup(cmd.Context(), db, *to)
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%w; a backup never replaces a file", err)
		}
		if err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		return write(cmd.OutOrStdout(), tally{"bytes": size}, t.json)
	}
	return cmd
}

// openToBackUp opens a SQLite file for reading. It is no store, so any format will do.
func openToBackUp(ctx context.Context, path string) (*sql.DB, error) {
	if isPostgres(path) {
		return nil, errors.New("backup is for SQLite; back PostgreSQL up with pg_dump")
	}
	if err := checkPath(path); err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the file %q does not exist", path)
	}
	uri, err := fileURI(path, "mode=ro&_pragma=busy_timeout(5000)")
	if err != nil {
		return nil, err
	}
	db, err := sql.Open(sqliteDriver, uri)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, `SELECT version FROM idemkit_format`); err != nil {
		return nil, errors.Join(fmt.Errorf("no idemkit tables can be read in %q: %w", path, err), db.Close())
	}
	return db, nil
}

// writeBackup reserves path with an empty file, and renames the finished copy over
// that, so that a copy which was cut short never passes for a backup.
func writeBackup(ctx context.Context, db *sql.DB, path string) (size int64, err error) {
	if path, err = filepath.Abs(path); err != nil { // SQLite would read "file:x" as a URI.
		return 0, err
	}
	reserved, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() {
		if err != nil {
			_ = os.Remove(path)
		}
	}()
	if err := reserved.Close(); err != nil {
		return 0, err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), "idemkit-partial-*") // mode 0600
	if err != nil {
		return 0, err
	}
	defer os.Remove(partial.Name()) // finds nothing after the rename
	_, err = db.ExecContext(ctx, `VACUUM INTO $1`, partial.Name())
	info, statErr := partial.Stat()
	if err := errors.Join(err, statErr, partial.Sync(), partial.Close()); err != nil {
		return 0, err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return 0, err
	}
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // for the rename; not every system can sync a folder
		_ = dir.Close()
	}
	return info.Size(), nil
}

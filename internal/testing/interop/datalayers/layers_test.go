package datalayers

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jmoiron/sqlx"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"github.com/uptrace/bun/schema"
	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/idemkit/idemkit/internal/testing/interop/datalayers/internal/sqlc/onpgx"
	"github.com/idemkit/idemkit/internal/testing/interop/datalayers/internal/sqlc/onsql"
	"github.com/idemkit/idemkit/internal/testing/testdb"
	"github.com/idemkit/idemkit/pgstore/pgxtx"
)

type order struct {
	ID   int64 `bun:",pk,autoincrement"`
	Item string
}

// Kind makes an order the arguments of a river job.
func (order) Kind() string { return "order" }

var errUndo = errors.New("undo this transaction")

// A write keeps two rows. Where its layer has transactions, it commits one of the
// two in one, and rolls back a third. It returns how many rows it then reads.
type write func(context.Context) (seen int, err error)

// layers set up each data layer on the store's JoinedDB, as an app does at start-up.
var layers = map[string]struct {
	postgresOnly bool
	table        string // if not orders
	open         func(t *testing.T, db *sql.DB, isPostgres bool) write
}{
	"database/sql": {open: func(t *testing.T, db *sql.DB, _ bool) write {
		insert, err := db.Prepare(`INSERT INTO orders (item) VALUES ($1)`)
		testdb.Must(t, err)
		return func(ctx context.Context) (seen int, err error) {
			_, err = insert.ExecContext(ctx, "mug")
			err = errors.Join(err, keepAndUndo(ctx, db.BeginTx, func(tx *sql.Tx) error {
				_, err := tx.Stmt(insert).Exec("pen")
				return err
			}))
			return seen, errors.Join(err, db.QueryRowContext(ctx, `SELECT count(*) FROM orders`).Scan(&seen))
		}
	}},

	"sqlc": {open: func(_ *testing.T, db *sql.DB, _ bool) write {
		queries := onsql.New(db)
		return func(ctx context.Context) (int, error) {
			_, err := queries.CreateOrder(ctx, "mug")
			err = errors.Join(err, keepAndUndo(ctx, db.BeginTx, func(tx *sql.Tx) error {
				_, err := queries.WithTx(tx).CreateOrder(ctx, "pen")
				return err
			}))
			seen, countErr := queries.CountOrders(ctx)
			return int(seen), errors.Join(err, countErr)
		}
	}},

	"sqlx": {open: func(_ *testing.T, joined *sql.DB, isPostgres bool) write {
		db := sqlx.NewDb(joined, choose(isPostgres, "pgx", "sqlite3"))
		const insert = `INSERT INTO orders (item) VALUES (:item)`
		return func(ctx context.Context) (int, error) {
			_, err := db.NamedExecContext(ctx, insert, order{Item: "mug"})
			err = errors.Join(err, keepAndUndo(ctx, db.BeginTxx, func(tx *sqlx.Tx) error {
				_, err := tx.NamedExec(insert, order{Item: "pen"})
				return err
			}))
			var orders []order
			err = errors.Join(err, db.SelectContext(ctx, &orders, `SELECT * FROM orders`))
			return len(orders), err
		}
	}},

	"GORM":             {open: openGORM(gorm.Config{})},
	"GORM PrepareStmt": {open: openGORM(gorm.Config{PrepareStmt: true})},

	"bun": {open: func(_ *testing.T, joined *sql.DB, isPostgres bool) write {
		db := bun.NewDB(joined, choose[schema.Dialect](isPostgres, pgdialect.New(), sqlitedialect.New()))
		return func(ctx context.Context) (int, error) {
			_, err := db.NewInsert().Model(&order{Item: "mug"}).Exec(ctx)
			err = errors.Join(err, keepAndUndo(ctx, db.BeginTx, func(tx bun.Tx) error {
				_, err := tx.NewInsert().Model(&order{Item: "pen"}).Exec(ctx)
				return err
			}))
			var page []order
			seen, countErr := db.NewSelect().Model(&page).Limit(1).ScanAndCount(ctx) // on two goroutines
			return int(seen), errors.Join(err, countErr)
		}
	}},

	"ent": {open: openEnt},

	"river on database/sql": {postgresOnly: true, table: "river_job", open: func(t *testing.T, db *sql.DB, _ bool) write {
		migrateRiver(t, db)
		client, err := river.NewClient(riverdatabasesql.New(db), &river.Config{})
		testdb.Must(t, err)
		return func(ctx context.Context) (seen int, err error) {
			_, err = client.Insert(ctx, order{Item: "mug"}, nil)
			err = errors.Join(err, keepAndUndo(ctx, db.BeginTx, func(tx *sql.Tx) error {
				_, err := client.InsertTx(ctx, tx, order{Item: "pen"}, nil)
				return err
			}))
			return seen, errors.Join(err, db.QueryRowContext(ctx, `SELECT count(*) FROM river_job`).Scan(&seen))
		}
	}},

	"river on pgx": {postgresOnly: true, table: "river_job", open: func(t *testing.T, db *sql.DB, _ bool) write {
		migrateRiver(t, db)
		client, err := river.NewClient(riverpgxv5.New(nil), &river.Config{})
		testdb.Must(t, err)
		return func(ctx context.Context) (seen int, err error) {
			tx, err := pgxtx.From(ctx)
			if err != nil {
				return 0, err
			}
			_, err = client.InsertTx(ctx, tx, order{Item: "mug"}, nil)
			_, manyErr := client.InsertManyFastTx(ctx, tx, []river.InsertManyParams{{Args: order{Item: "pen"}}})
			return seen, errors.Join(err, manyErr, tx.QueryRow(ctx, `SELECT count(*) FROM river_job`).Scan(&seen))
		}
	}},

	"sqlc on pgx": {postgresOnly: true, open: func(*testing.T, *sql.DB, bool) write {
		return func(ctx context.Context) (int, error) {
			tx, err := pgxtx.From(ctx)
			if err != nil {
				return 0, err
			}
			queries := onpgx.New(tx)
			cup, err := queries.CreateOrder(ctx, "cup")
			err = errors.Join(err, queries.DeleteOrders(ctx, []int32{cup.ID}).Close(), pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
				_, err := queries.WithTx(tx).CopyOrders(ctx, []string{"mug", "pen"})
				return err
			}))
			seen, countErr := queries.CountOrders(ctx)
			return int(seen), errors.Join(err, countErr)
		}
	}},
}

func openGORM(config gorm.Config) func(*testing.T, *sql.DB, bool) write {
	return func(t *testing.T, joined *sql.DB, isPostgres bool) write {
		config := config
		config.Logger = logger.Discard
		db, err := gorm.Open(choose(isPostgres, postgres.New(postgres.Config{Conn: joined}), sqlite.New(sqlite.Config{Conn: joined})), &config)
		testdb.Must(t, err)
		return func(ctx context.Context) (int, error) {
			db := db.WithContext(ctx)
			err := errors.Join(db.Create(&order{Item: "mug"}).Error, db.Transaction(func(tx *gorm.DB) error {
				err := tx.Transaction(func(tx *gorm.DB) error { return cmp.Or(tx.Create(&order{Item: "cup"}).Error, errUndo) })
				if !errors.Is(err, errUndo) {
					return fmt.Errorf("the nested transaction: %w", err)
				}
				return tx.Create(&order{Item: "pen"}).Error
			}))
			var orders []map[string]any
			err = errors.Join(err, db.Table("orders").Find(&orders).Error)
			return len(orders), err
		}
	}
}

func migrateRiver(t *testing.T, db *sql.DB) {
	migrator, err := rivermigrate.New(riverdatabasesql.New(db), nil)
	testdb.Must(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	testdb.Must(t, err)
}

// keepAndUndo runs work in a transaction that commits, and in one that rolls back.
func keepAndUndo[Tx driver.Tx](ctx context.Context, begin func(context.Context, *sql.TxOptions) (Tx, error), work func(Tx) error) error {
	for _, end := range []func(Tx) error{Tx.Commit, Tx.Rollback} {
		tx, err := begin(ctx, nil)
		if err == nil {
			err = errors.Join(work(tx), end(tx))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func choose[T any](isPostgres bool, onPostgres, onSQLite T) T {
	if isPostgres {
		return onPostgres
	}
	return onSQLite
}

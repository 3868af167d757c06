package datalayers

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"
)

// openEnt makes the calls that a generated client makes, on the driver that an app
// gives to ent.NewClient(ent.Driver(driver)).
func openEnt(_ *testing.T, db *sql.DB, isPostgres bool) write {
	driver := entsql.OpenDB(choose(isPostgres, dialect.Postgres, dialect.SQLite), db)
	columns := []string{"id", "item"}
	newID := func() *sqlgraph.FieldSpec { return sqlgraph.NewFieldSpec("id", field.TypeInt) }
	create := func(ctx context.Context, on dialect.Driver, item string) (id *sqlgraph.FieldSpec, err error) {
		spec := sqlgraph.NewCreateSpec("orders", newID())
		spec.SetField("item", field.TypeString, item)
		return spec.ID, sqlgraph.CreateNode(ctx, on, spec)
	}
	return func(ctx context.Context) (int, error) {
		cup, err := create(ctx, driver, "cup")
		if err != nil {
			return 0, err
		}
		rename := sqlgraph.NewUpdateSpec("orders", columns, cup)
		rename.SetField("item", field.TypeString, "mug")
		err = sqlgraph.UpdateNode(ctx, driver, rename) // in a transaction of ent's own
		err = errors.Join(err, keepAndUndo(ctx, driver.BeginTx, func(tx dialect.Tx) error {
			_, err := create(ctx, entInTx{driver, tx}, "pen")
			return err
		}))
		seen, countErr := sqlgraph.CountNodes(ctx, driver, sqlgraph.NewQuerySpec("orders", nil, newID()))
		return seen, errors.Join(err, countErr)
	}
}

// entInTx sends a driver's statements to a transaction, as a generated ent.Tx does.
type entInTx struct {
	dialect.Driver
	tx dialect.Tx
}

func (d entInTx) Exec(ctx context.Context, query string, args, result any) error {
	return d.tx.Exec(ctx, query, args, result)
}

func (d entInTx) Query(ctx context.Context, query string, args, rows any) error {
	return d.tx.Query(ctx, query, args, rows)
}

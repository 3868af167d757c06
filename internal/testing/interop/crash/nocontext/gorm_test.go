//go:build unix

package nocontext

import (
	"context"
	"testing"

	"gorm.io/driver/postgres"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/idemkit/idemkit/internal/testing/crashtest"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestMain(m *testing.M) { crashtest.Main(m, openGORM) }

func TestRandomKillsLeaveOneOrderThroughGORMWithNoContext(t *testing.T) {
	crashtest.KillAtRandom(t, crashtest.Orders)
}

func TestRandomKillsDuplicateOrdersThroughGORMOnThePlainPool(t *testing.T) { crashtest.KillUnjoined(t) }

type row struct{ Key, Receipt string }

func openGORM(database testdb.Database, store testdb.Store) (crashtest.Insert, error) {
	dialect := sqlite.New(sqlite.Config{Conn: store.JoinedDB()})
	if database.IsPostgres() {
		dialect = postgres.New(postgres.Config{Conn: store.JoinedDB()})
	}
	db, err := gorm.Open(dialect, &gorm.Config{Logger: logger.Discard})
	return func(_ context.Context, table, key, receipt string) error {
		return db.Table(table).Create(&row{key, receipt}).Error
	}, err
}

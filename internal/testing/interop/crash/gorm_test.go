//go:build unix

package crash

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

// A checkout writes both in a step's transaction and in the request's.
func TestRandomKillsThroughGORM(t *testing.T) { crashtest.KillAtRandom(t, crashtest.Checkouts) }

type row struct{ Key, Receipt string }

// openGORM keeps GORM's default of a transaction of its own around each write.
func openGORM(database testdb.Database, store testdb.Store) (crashtest.Insert, error) {
	dialect := sqlite.New(sqlite.Config{Conn: store.JoinedDB()})
	if database.IsPostgres() {
		dialect = postgres.New(postgres.Config{Conn: store.JoinedDB()})
	}
	db, err := gorm.Open(dialect, &gorm.Config{Logger: logger.Discard})
	return func(ctx context.Context, table, key, receipt string) error {
		return db.WithContext(ctx).Table(table).Create(&row{key, receipt}).Error
	}, err
}

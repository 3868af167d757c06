//go:build go1.27

package sqltx_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/idemkit/idemkit/core"
	"github.com/idemkit/idemkit/internal/testing/testdb"
)

func TestWhatOnlyTheDriverCanScanIsScannedAsOnThePool(t *testing.T) {
	a := onPostgres(t)
	testdb.Exec(t, a.db, `CREATE TYPE mood AS ENUM ('glad', 'sad')`)
	scan := func(ctx context.Context, db core.DBTX, meanwhile func()) string {
		rows, err := db.QueryContext(ctx, `SELECT ARRAY['a b', 'é'], ARRAY[[1], [2]], NULL::text[], '{glad}'::mood[],
			'{"a": 1}'::jsonb, '10.0.0.1'::inet, '2030-01-02'::date, 'raw'::bytea, 7`)
		testdb.Must(t, err)
		defer rows.Close()
		rows.Next()
		meanwhile()
		var row struct {
			texts, null, moods []string
			grid               [][]int
			object             map[string]int
			address            netip.Addr
			day                time.Time
			raw                []byte
			n                  int
		}
		testdb.Must(t, rows.Scan(&row.texts, &row.grid, &row.null, &row.moods, &row.object, &row.address, &row.day, &row.raw, &row.n))
		return fmt.Sprintf("%#v", []any{row.texts, row.grid, row.null, row.moods, row.object, row.address.String(), row.day, row.raw, row.n})
	}
	want := scan(t.Context(), a.store.DB(), func() {})
	a.answer(http.StatusOK, func(ctx context.Context) {
		for _, got := range []string{
			scan(t.Context(), a.db, func() {}), scan(ctx, a.db, func() {}), scan(ctx, a.coreTx(ctx), func() {}),
			scan(ctx, a.db, func() { a.insert(ctx, a.db, 1) }),
		} {
			if got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		}
	})
}

package sqltext_test

import (
	"testing"

	"github.com/idemkit/idemkit/internal/sqltext"
)

func TestTheVerbOfAWithIsTheOneAfterItsTables(t *testing.T) {
	for statement, want := range map[string]string{
		" -- insert\n/* delete */ pragma user_version":                                        "pragma",
		"/* never closed insert":                                                              "",
		"explain with a as (select 1) delete from t":                                          "explain",
		"with a as (select 1) delete from t":                                                  "delete",
		"WITH a AS (SELECT 1)UPDATE t SET n = 1":                                              "update",
		"with a as (with b as (select 1) select * from b) insert into t select * from a":      "insert",
		"with a as (select 'it''s') replace/**/into t select * from a":                        "replace",
		"with replace as (select 1) select replace(x, 'a', 'b') from replace":                 "select",
		`with a as (select 'insert', "update", [delete], ` + "`into`) select 1 -- delete":     "select",
		"with a as (select :update, @delete, $into) select updated_at, insert$, éinto from a": "select",
	} {
		if got := sqltext.SQLiteVerb(statement); got != want {
			t.Errorf("%s: got %q, want %q", statement, got, want)
		}
	}
}

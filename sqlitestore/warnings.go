package sqlitestore

import (
	"database/sql"
	"fmt"
	"slices"

	"github.com/idemkit/idemkit/sqlitestore/internal/anydriver"
)

// warnOfSecondSQLite is for a store on go-sqlite3. It looks for the name under which
// modernc.org/sqlite and its forks register. POSIX locks belong to a process, so two
// copies of SQLite in one do not see each other's.
//
// A store on one of those forks has nothing to look for: with cgo, this package
// links go-sqlite3 itself.
func (s *Store) warnOfSecondSQLite(own anydriver.Driver) {
	if own.Package != anydriver.Mattn || !slices.Contains(sql.Drivers(), "sqlite") {
		return
	}
	if other, err := anydriver.Find("sqlite"); err == nil && other.Package == anydriver.Mattn {
		return
	}
	s.logger.Warn(`idemkit: this program has a driver named "sqlite", such as modernc.org/sqlite or glebarez's; `+
		"a second copy of SQLite shares no locks with ours, and corrupts the store's file if it opens it",
		"fix", `open the store with OpenDriver("sqlite", ...), or reach its file only through DB() and JoinedDB(); other files are safe`)
}

// warnOfOldSQLite is for a driver that is linked to the system's SQLite.
func (s *Store) warnOfOldSQLite() {
	var version string
	if s.own.QueryRow(`SELECT sqlite_version()`).Scan(&version) == nil && hasWALResetBug(version) {
		s.logger.Warn("idemkit: this SQLite has the WAL-reset bug, by which a checkpoint beside a write can corrupt the file",
			"version", version, "fix", "use SQLite 3.51.3 or later, such as the copy that comes with the driver")
	}
}

// hasWALResetBug reports whether a version lacks the fix, which two older branches got too.
func hasWALResetBug(version string) bool {
	var major, minor, patch int
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch); err != nil || major != 3 {
		return false
	}
	firstFixed, branchHasFix := map[int]int{44: 6, 50: 7, 51: 3}[minor]
	if branchHasFix {
		return patch < firstFixed
	}
	return minor < 51
}

package sqlitestore

import "github.com/idemkit/idemkit/sqlitestore/internal/anydriver"

// SQLite's result codes. The low byte of an extended code is its primary one.
const (
	codeError      = 1
	codeBusy       = 5
	codeForeignKey = 787  // SQLITE_CONSTRAINT_FOREIGNKEY
	codeFsync      = 1034 // SQLITE_IOERR_FSYNC
	codeDirFsync   = 1290 // SQLITE_IOERR_DIR_FSYNC
)

func isBusy(err error) bool { return err != nil && anydriver.Code(err)&0xff == codeBusy }

func isForeignKeyViolation(err error) bool {
	return err != nil && anydriver.Code(err) == codeForeignKey
}

func isFailedSync(err error) bool {
	code := anydriver.Code(err)
	return code == codeFsync || code == codeDirFsync
}

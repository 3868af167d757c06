// Package upgradetest opens what each release has stored. It has only tests.
//
// Each file in testdata was written by testdata/shop, built against the commit in its
// name: the .db files as they were left, and the .sql files by pg_dump --inserts
// --no-owner --no-privileges. They never change, and their records last a century.
package upgradetest

// Package upgradetest builds each release, and runs it beside today's code on
// one database, as a deploy and its rollback do. It has only tests.
package upgradetest

// Package crash holds a test and no program: it kills, at random, a server whose
// handlers write through GORM on a store's JoinedDB.
package crash

// Package powerloss holds the tests that cut the power under a SQLite store.
//
// A kill leaves the page cache whole, so it says nothing about the disk. These
// tests record the writes, syncs and answers of real servers under load, and can
// fail their syncs. They then play the trace to a model disk, which gives the
// files that a power cut at any moment could leave, and open a store on each
// such image. The test binary is also the server that they start.
package powerloss

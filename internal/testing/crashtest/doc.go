// Package crashtest holds the tests that need real processes: kills at named
// points and at random, linearizability across processes, and the order of
// system calls. The test binary is also the child that they start.
//
// The random kills can be imported, so that a module that may require an ORM
// runs them through it: see [Main] and [KillAtRandom].
package crashtest

// Package nocontext holds a test and no program: it kills, at random, a server whose
// handlers write through GORM and pass it no context.
package nocontext

// Package datalayers tests atomic mode under the data layers that apps already
// have. layers_test.go shows how each is set up. The packages under internal are
// the output of sqlc and of ent.
package datalayers

// Package datalayers tests atomic mode under the data layers that apps already
// have. layers_test.go and ent_test.go show how each is set up. The packages under
// internal are the output of sqlc.
package datalayers

// Package openapi shows an API's contract, in api.yaml, that takes idemkit's
// headers and errors from the output of
//
//	idemkit openapi --policy ietf > idemkit.json
//
// Its test validates a real server's answers against that contract, under every preset.
package openapi

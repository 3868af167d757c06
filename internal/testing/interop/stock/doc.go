// Package stock tests idemkit with the usual middleware of gin and chi, which
// live in modules that idemkit itself must not require.
package stock

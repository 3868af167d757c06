// Package crm tests the library through a build of examples/crm: its three routers
// and two databases, under restarts, outages and a lossy network.
package crm

.PHONY: test lint bench crash powerloss soak

test:
	go test -race work

lint:
	golangci-lint run ./... ./examples/... ./benchmarks/...

# About ten minutes and 8 GB in /var/tmp, on a machine that is doing nothing else.
bench:
	go run ./benchmarks -chart docs/bench.svg

# The build chooses the tests' SQLite driver: mattn, unless one of these is given.
MODERNC = -tags modernc
GLEBAREZ = -overlay internal/testing/testdb/testdata/glebarez.json

# Each prints what it counted, and how long that took. A server that is being
# started or killed leaves the cores idle, so several cases run side by side.
KILLS ?= 1000
OTHER_DRIVERS_KILLS ?= 200
MESSAGES ?= 10000
crash:
	go test ./internal/testing/crashtest ./examples/crash -run TestRandomKills -kills $(KILLS) -parallel 4 -timeout 30m -v
	go test $(MODERNC) ./internal/testing/crashtest -run TestRandomKills/sqlite -kills $(OTHER_DRIVERS_KILLS) -parallel 4 -timeout 30m -v
	go test $(GLEBAREZ) ./internal/testing/crashtest -run TestRandomKills/sqlite -kills $(OTHER_DRIVERS_KILLS) -parallel 4 -timeout 30m -v
	go test ./examples/consumer -run TestKills -messages $(MESSAGES) -timeout 30m -v

IMAGES ?= 10000
MODERNC_IMAGES ?= 1000
powerloss:
	go test ./internal/testing/powerloss -images $(IMAGES) -parallel 4 -timeout 30m -v
	go test $(MODERNC) ./internal/testing/powerloss -images $(MODERNC_IMAGES) -parallel 4 -timeout 30m -v

soak:
	go test ./internal/testing/adaptertest/routers -run TestEveryRouterAgreesWithTheModel -rapid.checks 100000 -timeout 2h -v
	go test ./internal/testing/crashtest -run TestRandomKillsLeaveOneReservationChargeAndOrder/sqlite -kills 10000 -timeout 2h -v

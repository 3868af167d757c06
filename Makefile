.PHONY: test test-all lint crash powerloss soak soak-routers soak-kills bench

test:
	go test -short work

# The workspace selects the newest dependencies. Without it they are the oldest that go.mod allows.
OLDEST = GOWORK=off
ON_DEPENDENCIES = ./adapters/... ./internal/testing/adaptertest/... ./core/internal/... ./internal/sqltx ./pgstore/... ./cmd/...
# A build tag chooses the tests' SQLite driver, which is otherwise mattn's.
ON_EACH_DRIVER = ./sqlitestore/... ./internal/sqltx ./internal/testing/crashtest

test-all:
	go test -race -timeout 30m work
	go test -tags modernc $(ON_EACH_DRIVER) ./internal/testing/powerloss
	$(OLDEST) go test $(ON_DEPENDENCIES)
	$(OLDEST) go test -tags modernc -short $(ON_EACH_DRIVER)
	$(OLDEST) go test -tags glebarez $(ON_EACH_DRIVER)

# The later lines reach the files that the first build leaves out.
lint:
	golangci-lint run $$(go list -m -f '{{.Dir}}/...')
	golangci-lint run --build-tags modernc ./internal/testing/testdb ./benchmarks/server
	golangci-lint run --build-tags glebarez ./internal/testing/testdb
	CGO_ENABLED=0 GOOS=windows golangci-lint run ./cmd/idemkit ./sqlitestore/internal/... ./internal/testing/pgtest

# Each prints what it counted, and how long that took. A server that is being
# started or killed leaves the cores idle, so several cases run side by side.
SIDE_BY_SIDE = -parallel 4 -timeout 1h -v
KILLS ?= 1000
OTHER_DRIVERS_KILLS ?= 200
DEPLOYS ?= 300
MESSAGES ?= 10000
crash:
	go test ./internal/testing/crashtest ./internal/testing/interop/crash/... -run TestRandomKills -kills $(KILLS) $(SIDE_BY_SIDE)
	go test -tags modernc ./internal/testing/crashtest -run TestRandomKills/sqlite -kills $(OTHER_DRIVERS_KILLS) $(SIDE_BY_SIDE)
	go test -tags glebarez ./internal/testing/crashtest -run TestRandomKills/sqlite -kills $(OTHER_DRIVERS_KILLS) $(SIDE_BY_SIDE)
	go test ./internal/testing/deploytest -deploys $(DEPLOYS) $(SIDE_BY_SIDE)
	go test ./examples/consumer -run TestKills -messages $(MESSAGES) $(SIDE_BY_SIDE)

IMAGES ?= 10000
MODERNC_IMAGES ?= 1000
powerloss:
	go test ./internal/testing/powerloss -images $(IMAGES) $(SIDE_BY_SIDE)
	go test -tags modernc ./internal/testing/powerloss -images $(MODERNC_IMAGES) $(SIDE_BY_SIDE)

# Neither half keeps two cores busy.
soak:
	$(MAKE) -j2 soak-routers soak-kills
soak-routers:
	go test ./internal/testing/adaptertest/routers -run TestEveryRouterAgreesWithTheModel -rapid.checks 100000 -timeout 2h -v
soak-kills:
	go test ./internal/testing/crashtest -run TestRandomKillsLeaveOneReservationChargeAndOrder/sqlite -kills 10000 -timeout 2h -v

# Run it on a machine that is doing nothing else.
bench:
	go run ./benchmarks -chart docs/bench.svg -page docs/reference/performance.md

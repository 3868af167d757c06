.PHONY: test lint bench crash powerloss soak

test:
	go test -race work

lint:
	golangci-lint run ./... ./examples/... ./benchmarks/...

# About ten minutes and 8 GB in /var/tmp, on a machine that is doing nothing else.
bench:
	go run ./benchmarks -chart docs/bench.svg

# Each prints what it counted, and how long that took.
crash:
	go test ./internal/testing/crashtest ./examples/crash -run TestRandomKills -kills 1000 -timeout 30m -v
	go test ./examples/consumer -run TestKills -messages 10000 -timeout 30m -v

powerloss:
	go test ./internal/testing/powerloss -images 10000 -parallel 4 -timeout 30m -v

soak:
	go test ./internal/testing/adaptertest/routers -run TestEveryRouterAgreesWithTheModel -rapid.checks 100000 -timeout 2h -v
	go test ./internal/testing/crashtest -run TestRandomKillsLeaveOneReservationChargeAndOrder/sqlite -kills 10000 -timeout 2h -v

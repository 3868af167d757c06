.PHONY: test lint bench crash powerloss

test:
	go test -race work

lint:
	golangci-lint run ./... ./examples/... ./benchmarks/...

# About ten minutes and 8 GB in /var/tmp, on a machine that is doing nothing else.
bench:
	go run ./benchmarks -chart docs/bench.svg

crash:
	go test ./internal/testing/crashtest -run TestRandomKills -kills 1000 -timeout 30m -v

powerloss:
	go test ./internal/testing/powerloss -images 10000 -timeout 30m -v

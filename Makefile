.PHONY: test lint bench crash powerloss

test:
	go test -race work

lint:
	golangci-lint run ./... ./examples/... ./benchmarks/...

# About six minutes, on a machine that is doing nothing else.
bench:
	go run ./benchmarks -chart docs/bench.svg
	go test ./benchmarks/server -run '^$$' -bench . -benchtime 200000x

crash:
	go test ./internal/testing/crashtest -run TestRandomKills -kills 1000 -timeout 30m -v

powerloss:
	go test ./internal/testing/powerloss -images 10000 -timeout 30m -v

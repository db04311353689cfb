PREFIX ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

.PHONY: build demo test test-hardware bench sweep real soak lint install clean

build:
	@scripts/install-packages.sh build
	go build -ldflags '-X main.version=$(VERSION)' -o bin/hardrace ./cmd/hardrace

# Status 66 means that a race was found, which is the point of the demo.
demo: build
	@mkdir -p build
	$(CC) -O2 -g -pthread examples/bank.c -o build/bank
	bin/hardrace run -- build/bank; test $$? -eq 66

test:
	@scripts/install-packages.sh test
	go test ./...

# The PTWRITE backend on a real Intel CPU. Elsewhere the first step says what is missing.
test-hardware:
	@scripts/install-packages.sh build
	go test ./e2e -count=1 -run '^TestHardwareIsThere$$' -hardware
	@scripts/install-packages.sh test
	go test ./e2e -count=1 -timeout 1h -run '^TestCases$$' -backend ptwrite $(ARGS)
	go test ./e2e -count=1 -v -timeout 1h -run '^TestHardware' -hardware -backend ptwrite -patience 10m $(ARGS)

# Pass flags in ARGS, as in: make bench ARGS='--workloads lu,fft --rounds 9'
bench: build
	@scripts/install-packages.sh bench
	@mkdir -p build
	bin/hardrace bench -o build/bench.html --save build/bench.json $(ARGS)

sweep: build
	@scripts/install-packages.sh real
	go run ./bench/cmd/sweep -hardrace bin/hardrace $(ARGS)

# Debian's own programs, traced while they do real work.
real:
	@scripts/install-packages.sh real
	go test ./e2e -count=1 -v -timeout 1h -run 'Real|Profiler' -real -patience 10m $(ARGS)

# memcached under the monitor for 20 minutes, traced completely and under a budget.
soak:
	@scripts/install-packages.sh test
	go test ./e2e -count=1 -v -timeout 0 -parallel 2 -run '^TestSoak$$' -soak 20m -patience 24h $(ARGS)

lint:
	@scripts/install-packages.sh build
	go vet ./...
	@PATH="$$PATH:$$(go env GOBIN):$$(go env GOPATH)/bin"; \
	command -v golangci-lint >/dev/null || go install $(GOLANGCI_LINT) && \
	golangci-lint run ./...

install: build
	install -D -m 755 bin/hardrace '$(DESTDIR)$(PREFIX)/bin/hardrace'

clean:
	rm -rf bin build

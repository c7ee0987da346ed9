# Go, and none of the product's files.
ARG GO_BASE=golang:1.26
FROM ${GO_BASE}
# Built here, since compiling net/http takes minutes in a sandbox on a busy node.
COPY client.go /src/
RUN CGO_ENABLED=0 GOCACHE=/tmp/cache go build -o /usr/local/bin/client /src/client.go && rm -r /tmp/cache

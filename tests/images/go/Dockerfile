# Go, and none of our files.
ARG GO_BASE=golang:1.26
FROM ${GO_BASE}

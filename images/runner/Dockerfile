ARG GO_BASE=golang:1.26

# Go cross-compiles, so every platform's runner is built natively.
FROM --platform=$BUILDPLATFORM ${GO_BASE} AS build
ARG TARGETARCH
# For builders that cannot mix platforms in one build.
ARG GO_ARCH
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 GOARCH="${GO_ARCH:-$TARGETARCH}" go build -trimpath -ldflags="-s -w" -o /runner .

FROM scratch
COPY --from=build /runner /.sandboxrun/runner
USER 1000:1000
ENTRYPOINT ["/.sandboxrun/runner"]

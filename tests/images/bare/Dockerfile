# One static program, and no shell.
ARG BASE=debian:trixie-slim
FROM ${BASE} AS source
FROM scratch
COPY --from=source /usr/sbin/ldconfig /ldconfig

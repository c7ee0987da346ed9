# The images of the Python package. PART picks one: operator, proxy or cli.
# The build context is the root of the repository.
ARG BASE=debian:trixie-slim
ARG PART

FROM ${BASE} AS interpreter
RUN apt-get update && apt-get install -y --no-install-recommends python3 ca-certificates && rm -rf /var/lib/apt/lists/*

FROM interpreter AS installer
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip

# pip stays in this stage. It compiles bytecode, which a read-only root could not cache later.
FROM installer AS packages
ARG PIP_INDEX_URL
ARG PART
COPY requirements/${PART}.txt /requirements.txt
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && python3 -m venv --without-pip /opt/venv \
    && pip --python /opt/venv/bin/python install --no-cache-dir --only-binary :all: --require-hashes -r /requirements.txt

FROM interpreter AS installed
COPY --from=packages /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/bin:/bin LANG=C.UTF-8 PYTHONPATH=/app
COPY operator/sandboxrun /app/sandboxrun
RUN python -m compileall -q /app && chmod -R a+rX /app

FROM installed AS operator
# Each TLS connection has a buffer of 256 KiB. A fixed threshold keeps those out of glibc's heap, where their holes stay resident.
ENV MALLOC_MMAP_THRESHOLD_=131072
ENTRYPOINT ["python", "-m", "sandboxrun.controllers"]

FROM installed AS proxy
ENTRYPOINT ["python", "-m", "sandboxrun.proxy"]

# The command line, for pipeline steps and the MCP server.
FROM installed AS cli
RUN printf '#!/bin/sh\nexec python -P -m sandboxrun.cli "$@"\n' > /usr/bin/sandboxrun && chmod 755 /usr/bin/sandboxrun
ENTRYPOINT ["sandboxrun"]

FROM ${PART}
USER 65532:65532

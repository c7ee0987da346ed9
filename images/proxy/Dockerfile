# The build context is the root of the repository.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS interpreter
RUN apt-get update && apt-get install -y --no-install-recommends python3 ca-certificates && rm -rf /var/lib/apt/lists/*

# pip stays in this stage. It compiles bytecode, which a read-only root could not cache later.
FROM interpreter AS packages
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
ARG PIP_INDEX_URL
COPY requirements/proxy.txt /requirements.txt
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && python3 -m venv --without-pip /opt/venv \
    && pip --python /opt/venv/bin/python install --no-cache-dir --only-binary :all: --require-hashes -r /requirements.txt

FROM interpreter
COPY --from=packages /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/bin:/bin LANG=C.UTF-8 PYTHONPATH=/app
COPY operator/sandboxrun /app/sandboxrun
RUN python -m compileall -q /app && chmod -R a+rX /app
USER 65532:65532
ENTRYPOINT ["python", "-m", "sandboxrun.proxy"]

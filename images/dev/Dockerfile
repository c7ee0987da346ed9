# For work in a repository: Python with pip, git and curl.
ARG BASE=debian:trixie-slim
ARG RUNNER_IMAGE

FROM ${RUNNER_IMAGE} AS runner

FROM ${BASE} AS interpreter
RUN apt-get update && apt-get install -y --no-install-recommends python3 ca-certificates && rm -rf /var/lib/apt/lists/*

FROM interpreter
RUN apt-get update && apt-get install -y --no-install-recommends git curl less make procps python3-pip python3-venv python-is-python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /home/sandbox --shell /bin/bash sandbox \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
# The root is read-only, so pip installs under HOME, where it cannot break the system's packages.
ENV PATH=/home/sandbox/.local/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 PIP_BREAK_SYSTEM_PACKAGES=1
COPY --from=runner /.sandboxrun/runner /.sandboxrun/runner
USER 1000:1000
CMD ["bash"]

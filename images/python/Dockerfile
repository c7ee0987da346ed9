# The images `python`, `dev` and `docker`. The build's target chooses one. The runner comes last, so that a change of it rebuilds one layer.
ARG BASE=debian:trixie-slim
ARG NODE_BASE=node:26-slim
ARG RUNNER_IMAGE

FROM ${RUNNER_IMAGE} AS runner

FROM ${NODE_BASE} AS node

FROM ${BASE} AS interpreter
RUN apt-get update && apt-get install -y --no-install-recommends python3 ca-certificates && rm -rf /var/lib/apt/lists/*

FROM interpreter AS installer
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip

# pip stays in this stage. The packages go to /usr/local and not into a virtual environment, so that what a user
# installs under HOME takes precedence. The bytecode is compiled here, as a read-only root could not cache it later.
FROM installer AS packages
ARG PIP_INDEX_URL
COPY requirements.txt cjk_fallback.py /
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && pip install --break-system-packages --ignore-installed --root-user-action ignore --no-cache-dir --no-compile \
        --only-binary :all: --require-hashes -r /requirements.txt \
    && cd /usr/local/lib/python3*/dist-packages \
    && find matplotlib pandas pyarrow scipy sklearn sympy -type d -name tests -prune -exec rm -r {} + \
    && rm -rf auxiliary docs man notes src stubs \
    && mv /cjk_fallback.py matplotlib/ \
    && echo "from . import cjk_fallback; cjk_fallback.add_to(FontManager)" >>matplotlib/font_manager.py \
    && python3 -m compileall -q -j 0 . \
    && ln -s /usr/bin/python3 /usr/local/bin/python && ln -s /usr/bin/python3 /usr/local/bin/python3

FROM installer AS locale
RUN apt-get install -y --no-install-recommends locales && localedef --no-archive -i en_US -f UTF-8 en_US.UTF-8

FROM installer AS uv
ARG PIP_INDEX_URL
COPY uv.txt /
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && pip install --root-user-action ignore --no-cache-dir --only-binary :all: --require-hashes --target /uv -r /uv.txt

# For analysis. It has no pip, compiler or curl. /opt/venv stays for manifests that name /opt/venv/bin/python.
FROM interpreter AS analysis
RUN apt-get update && apt-get install -y --no-install-recommends \
        fonts-dejavu-core fonts-wqy-microhei graphviz sqlite3 tzdata tzdata-legacy \
    && rm -rf /var/cache/apt /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED \
    && useradd --uid 1000 --user-group --home-dir /home/sandbox --shell /bin/bash sandbox \
    && ln -s /usr/local /opt/venv \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
COPY --from=locale /usr/lib/locale/en_US.utf8 /usr/lib/locale/en_US.utf8
COPY --from=packages /usr/local /usr/local
ENV PATH=/home/sandbox/.local/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8 MPLBACKEND=Agg
# A login shell sets PATH anew. The runner copies /.sandboxrun/home into HOME: without matplotlib's list of fonts,
# each run's first plot would make it again.
RUN echo 'PATH=$HOME/.local/bin:$PATH' >/etc/profile.d/local-bin.sh \
    && HOME=/.sandboxrun/home python -c "import matplotlib.font_manager" && chmod -R a+rX /.sandboxrun

# For work in a repository. The root is read-only, so pip, uv and npm install under HOME.
FROM analysis AS tools
RUN apt-get update && apt-get install -y --no-install-recommends \
        curl file g++ git jq less libatomic1 make openssh-client patch procps python3-dev python3-pip python3-venv ripgrep \
        unzip xz-utils zip \
    && rm -rf /var/cache/apt /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
COPY --from=uv /uv/bin/uv /uv/bin/uvx /usr/local/bin/
COPY --from=node /usr/local /opt/node
# Python looks for packages under HOME only if their folder is there when it starts.
RUN ln -s /opt/node/bin/node /opt/node/bin/npm /opt/node/bin/npx /usr/local/bin/ && ln -s python3 /usr/bin/python \
    && mkdir -p "$(HOME=/.sandboxrun/home python -c 'import site; print(site.getusersitepackages())')" \
    && chmod -R a+rX /.sandboxrun
ENV NPM_CONFIG_PREFIX=/home/sandbox/.local NPM_CONFIG_UPDATE_NOTIFIER=false PIP_DISABLE_PIP_VERSION_CHECK=1

# The runner starts the engine.
FROM tools AS engine
RUN apt-get update && apt-get install -y --no-install-recommends docker.io docker-cli docker-buildx docker-compose iproute2 \
    && rm -rf /var/cache/apt /var/lib/apt/lists/* \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +

# With root, HOME is no mount, and the runner's mount hides /.sandboxrun/home. Code for E2B expects /home/user.
FROM engine AS docker
RUN cp -a /.sandboxrun/home /home/sandbox && chmod -R a+rwX /home/sandbox && ln -s sandbox /home/user
COPY --from=runner /.sandboxrun/runner /.sandboxrun/runner
USER 1000:1000
CMD ["bash"]

FROM tools AS dev
RUN cp -a /.sandboxrun/home /home/sandbox && chmod -R a+rwX /home/sandbox && ln -s sandbox /home/user
COPY --from=runner /.sandboxrun/runner /.sandboxrun/runner
USER 1000:1000
CMD ["bash"]

FROM analysis AS python
RUN cp -a /.sandboxrun/home /home/sandbox && chmod -R a+rwX /home/sandbox && ln -s sandbox /home/user
COPY --from=runner /.sandboxrun/runner /.sandboxrun/runner
USER 1000:1000
CMD ["python"]

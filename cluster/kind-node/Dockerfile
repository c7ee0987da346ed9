# The default node of kind 0.31.0, with gVisor added.
FROM kindest/node:v1.35.0@sha256:452d707d4862f52530247495d180205e029056831160e22870e37e3f6c1ac31f
ARG GVISOR_RELEASE=20260817.0
WORKDIR /tmp
# The whole tarball, because runsc needs the folder gvisor-bin beside it.
RUN apt-get update && apt-get install -y --no-install-recommends bzip2 && rm -rf /var/lib/apt/lists/* \
    && release="https://storage.googleapis.com/gvisor/releases/release/${GVISOR_RELEASE}/$(uname -m)" \
    && curl --fail --silent --show-error --location --remote-name-all \
        "${release}/gvisor.tar.bz2" "${release}/gvisor.tar.bz2.sha512" \
    && sha512sum --check gvisor.tar.bz2.sha512 \
    && tar --extract --file gvisor.tar.bz2 --directory /usr/local/bin \
    && rm gvisor.tar.bz2 gvisor.tar.bz2.sha512
WORKDIR /
COPY runsc.toml /etc/containerd/runsc.toml

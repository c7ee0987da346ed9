# The default node of kind 0.32.0, with gVisor added. Older nodes do not filter traffic from a Pod to the API server.
FROM kindest/node:v1.36.1@sha256:3489c7674813ba5d8b1a9977baea8a6e553784dab7b84759d1014dbd78f7ebd5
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

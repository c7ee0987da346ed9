# A node of kind 0.32.0, with gVisor added. Older nodes do not filter traffic from a Pod to the API server.
ARG BASE=kindest/node:v1.34.8@sha256:02722c2dedddcfc00febf5d27fbeb9b7b2c14294c82109ff4a85d89ac9ba3256
ARG GVISOR=packaged

FROM ${BASE} AS packaged
ARG GVISOR_RELEASE=20260817.0
WORKDIR /tmp
# Unpack the whole tarball, because runsc needs the folder gvisor-bin beside it.
RUN apt-get update && apt-get install -y --no-install-recommends bzip2 && rm -rf /var/lib/apt/lists/* \
    && release="https://storage.googleapis.com/gvisor/releases/release/${GVISOR_RELEASE}/$(uname -m)" \
    && curl --fail --silent --show-error --location --remote-name-all \
        "${release}/gvisor.tar.bz2" "${release}/gvisor.tar.bz2.sha512" \
    && sha512sum --check gvisor.tar.bz2.sha512 \
    && tar --extract --file gvisor.tar.bz2 --directory /usr/local/bin \
    && rm gvisor.tar.bz2 gvisor.tar.bz2.sha512
WORKDIR /

# With GVISOR=source, a build context of this name holds runsc and its shim.
FROM scratch AS built
FROM ${BASE} AS source
COPY --from=built / /usr/local/bin/

FROM ${GVISOR}
COPY runsc.toml /etc/containerd/runsc.toml

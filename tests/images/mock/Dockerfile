# The servers that the tests of the proxy call, and some clients for them.
ARG DEV_IMAGE
FROM ${DEV_IMAGE}
USER 0
RUN apt-get update && apt-get install -y --no-install-recommends \
        openssh-server postgresql-client python3-aiohttp python3-hypercorn python3-websockets \
    && rm -rf /var/lib/apt/lists/*
# One key is the ssh server's and its client's.
RUN mkdir /ssh && ssh-keygen -q -t ed25519 -N "" -f /ssh/key && chown -R 1000 /ssh
COPY make_packages.py /
RUN python /make_packages.py /packages
COPY models.py server.py /
USER 1000:1000

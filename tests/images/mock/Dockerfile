# The servers that the tests of the proxy call, and some clients for them.
ARG DEV_IMAGE
FROM ${DEV_IMAGE}
USER 0
RUN apt-get update && apt-get install -y --no-install-recommends python3-hypercorn python3-websockets && rm -rf /var/lib/apt/lists/*
COPY server.py /server.py
USER 1000:1000

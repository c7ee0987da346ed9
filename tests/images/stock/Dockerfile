# Somebody else's image: Python and a shell, root as its user, and none of our files.
ARG BASE=debian:trixie-slim
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends python3 ca-certificates && rm -rf /var/lib/apt/lists/*
RUN ln -s python3 /usr/bin/python
ENV FROM_THE_IMAGE=yes
ENTRYPOINT ["false"]

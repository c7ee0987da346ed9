# Node, and none of our files.
ARG NODE_BASE=node:26-slim
FROM ${NODE_BASE}

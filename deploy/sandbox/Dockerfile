# The default image of both kinds of sandbox. A node builds it when it is missing, as does:
#   docker build -t dormouse-sandbox deploy/sandbox
# Dormouse's own code is sent in at each start, so an upgrade needs no new image.

# Any image of the Debian family that has Node 20.19 or later on PATH.
ARG BASE_IMAGE=node:24-bookworm-slim

# The large layers, which seldom change.
FROM ${BASE_IMAGE} AS base
RUN packages="ca-certificates curl git python3 python3-pip python3-venv"; \
    dpkg --status $packages >/dev/null 2>&1 || { \
      apt-get update && \
      DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $packages && \
      rm -rf /var/lib/apt/lists/*; \
    }

# The small layer on top. Sandboxes run as nobody, whatever USER says, so images built on this one may install as root.
FROM base
RUN usermod --home /tmp --shell /bin/bash nobody && ln -sf /usr/bin/python3 /usr/local/bin/python

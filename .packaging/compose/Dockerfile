# One image for the log and the agent. BASE is Debian 12 or later, or anything built on that.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY .ci/packages .ci/packages
RUN .ci/packages build deb
COPY . .
RUN make deb

FROM ${BASE}
# A step can use the programs of this image, and no others.
ARG PACKAGES=
COPY --from=build /src/build/*.deb /tmp/nightlog.deb
RUN apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        /tmp/nightlog.deb ca-certificates curl python3 ${PACKAGES} && \
    rm -rf /tmp/nightlog.deb /var/lib/apt/lists/* && \
    useradd --uid 6962 --no-create-home --home-dir /nonexistent nightlog && \
    install -d -o nightlog -g nightlog -m 0700 /data/log /data/root-key /data/agent /data/shared && \
    mkdir /workspaces
COPY .packaging/compose/setup.sh /usr/local/bin/nightlog-setup
USER 6962:6962

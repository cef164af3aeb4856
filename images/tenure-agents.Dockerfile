# The binary with Debian's fence agents, and the programs that they run.
ARG BASE=debian:bookworm-slim
FROM ${BASE}
ARG EXTRA_PACKAGES=""
# SSH refuses to run as a user that has no name.
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        fence-agents ipmitool snmp openssh-client inetutils-telnet gnutls-bin ca-certificates ${EXTRA_PACKAGES} >/dev/null \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt /usr/share/doc /usr/share/man \
    && useradd --uid 65532 --user-group --no-create-home --home-dir /tmp tenure
COPY tenure /tenure
USER 65532:65532
ENTRYPOINT ["/tenure"]

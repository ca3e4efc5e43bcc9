# Targets: the default has only the exporter; `amdsmi` adds libamd_smi; `rocm` is for hardware counters.
# Each base must have a glibc at least as new as the builder's. A static binary could not load AMD's libraries.
ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG BASE_IMAGE=debian:bookworm-slim
# Debian's stable release has a library that is too old for the tables of current drivers.
ARG AMDSMI_IMAGE=debian:sid-slim
ARG ROCM_IMAGE=rocm/dev-ubuntu-24.04:latest

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock LICENSE NOTICE ./
COPY benches benches
COPY tests tests
COPY src src
RUN cargo build --locked --release \
    && install -D -t /out/usr/local/bin target/release/amd-exporter \
    && install -D -m 644 -t /out/usr/local/share/doc/amd-exporter LICENSE NOTICE \
    && mkdir /state

FROM ${ROCM_IMAGE} AS rocm
COPY --from=build /out /
COPY --from=build --chown=65534:65534 /state /var/lib/amd-exporter
ENV STATE_DIRECTORY=/var/lib/amd-exporter
USER 65534:65534
EXPOSE 9450
ENTRYPOINT ["/usr/local/bin/amd-exporter"]

FROM ${AMDSMI_IMAGE} AS amdsmi
# The library's own package is renamed with each release; this one always brings it.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends libamd-smi-dev libdrm-amdgpu1 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /
COPY --from=build --chown=65534:65534 /state /var/lib/amd-exporter
ENV STATE_DIRECTORY=/var/lib/amd-exporter
USER 65534:65534
EXPOSE 9450
ENTRYPOINT ["/usr/local/bin/amd-exporter"]

FROM ${BASE_IMAGE} AS exporter
# For pushing over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out /
COPY --from=build --chown=65534:65534 /state /var/lib/amd-exporter
ENV STATE_DIRECTORY=/var/lib/amd-exporter
USER 65534:65534
EXPOSE 9450
ENTRYPOINT ["/usr/local/bin/amd-exporter"]

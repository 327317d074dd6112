# From the repository's root: docker build -f deploy/Dockerfile -t brokersync:0.1.0 .
# No step names an architecture, so the recipe is the same for amd64 and arm64.
FROM debian:trixie-slim AS base
# ssh refuses to run for a user who is not in /etc/passwd.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates git gpg kustomize openssh-client python3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 brokersync \
    && useradd --uid 65532 --gid 65532 --create-home brokersync

FROM base AS build
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends python3-venv
ENV PIP_CONSTRAINT=/source/constraints.txt PIP_ONLY_BINARY=:all:
WORKDIR /source
COPY constraints.txt ./
RUN python3 -m venv /opt/tools && /opt/tools/bin/pip install py-rattler
COPY pyproject.toml README.md ./
COPY agent agent
COPY schemas schemas
COPY examples examples
RUN python3 -m venv --without-pip /opt/brokersync \
    && /opt/tools/bin/pip --python /opt/brokersync install .
# Debian has neither. Each comes from conda-forge, and is checked against the SHA-256 in its index.
RUN /opt/tools/bin/python -m agent.sandbox.installer /opt/programs \
        "kubernetes-helm ==4.2.0" "go-sops ==3.13.1" \
    && mkdir /opt/licenses \
    && cp -r /opt/packages/kubernetes-helm-*/info/licenses /opt/licenses/helm \
    && cp -r /opt/packages/go-sops-*/info/licenses /opt/licenses/sops

FROM base
COPY --from=build /opt/programs/bin/helm /opt/programs/bin/sops /usr/local/bin/
COPY --from=build /opt/licenses /usr/local/share/licenses
COPY --from=build /opt/brokersync /opt/brokersync
ENV PATH=/opt/brokersync/bin:$PATH
USER 65532:65532
# A program that cannot start on this architecture fails the build, and not a sync.
RUN brokersync --version && kustomize version && helm version && sops --disable-version-check --version
ENTRYPOINT ["brokersync"]

# docs/reference/image.md describes this image, and how to check it.

ARG NODE_IMAGE=node:26-trixie-slim
ARG MAMBA_IMAGE=mambaorg/micromamba:2.9.0

# Helm, Kustomize and SOPS, as conda-forge builds them. Each is one static program.
FROM ${MAMBA_IMAGE} AS programs
RUN test "$(uname -m)" = x86_64 \
 || { echo 'The checksums are those for amd64. Build with --platform linux/amd64.' >&2; exit 1; }
RUN CONDA_PKGS_DIRS=/tmp/packages micromamba create --yes --quiet --prefix /tmp/programs --no-deps \
      --override-channels --channel conda-forge \
      kubernetes-helm=4.2.0=h519d9b9_0 \
      kustomize=5.8.1=ha8f183a_0 \
      go-sops=3.13.1=hfc2019e_1 \
 && cd /tmp/programs/bin \
 && printf '%s  %s\n' \
      8101057a541c4e16ef20c83f0f4422ee36b4675219a3284125c28af66bec03ba helm \
      b594a1f1ea70447691e0d879a0e109efb79f1a1a088209cba31aed42db6ad7cf kustomize \
      c56a45521050e264c5dba4c17279a60615ac4c493f8b670dea36ad5f8ef7b922 sops \
      | sha256sum --check --strict \
 && chmod 755 helm kustomize sops \
 && mkdir /tmp/licenses \
 && find /tmp/packages -path '*/info/licenses' -exec sh -c 'cp -R "$1" "/tmp/licenses/$(basename "${1%/info/licenses}")"' - {} \;

FROM ${NODE_IMAGE} AS build
WORKDIR /opt/trueup
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM ${NODE_IMAGE}
# apt checks Debian's signatures. The patterns hold each program to one release, and let its security updates in.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates 'git=1:2.47.*' 'gpg=2.4.*' 'jsonnet=0.20.*' 'openssh-client=1:10.0*' 'tini=0.19.*' \
 && rm -rf /var/lib/apt/lists/*
COPY --from=programs --chown=0:0 /tmp/programs/bin/helm /tmp/programs/bin/kustomize /tmp/programs/bin/sops /usr/local/bin/
COPY --from=programs --chown=0:0 /tmp/licenses /usr/local/share/licenses
COPY --from=build /opt/trueup/node_modules /opt/trueup/node_modules
COPY --from=build /opt/trueup/package.json /opt/trueup/LICENSE /opt/trueup/
COPY --from=build /opt/trueup/schema /opt/trueup/schema
COPY --from=build /opt/trueup/dist /opt/trueup/dist
RUN ln -s /opt/trueup/dist/cli/trueup.cjs /usr/local/bin/trueup

# The base image's user `node`, as in the manifests of `trueup install`. trueup writes only to /tmp.
USER 1000:1000
ENV HOME=/tmp
# git leaves helpers behind when it is stopped, and Node does not reap what it did not start.
ENTRYPOINT ["tini", "--", "trueup"]

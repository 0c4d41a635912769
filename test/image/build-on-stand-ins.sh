#!/usr/bin/env bash
# Builds the Dockerfile where no image registry can be reached. Stand-ins take the place of its two base images: a
# minimal Debian with conda-forge's Node, and the same with micromamba. Needs root, buildah, debootstrap and micromamba.
set -euo pipefail
cd "$(dirname "$0")/../.."
export BUILDAH_ISOLATION=chroot

read -r node debian < <(sed -nE 's/^ARG NODE_IMAGE=node:([0-9]+)-([a-z]+)-slim$/\1 \2/p' Dockerfile)
node_image=localhost/trueup-stand-in-node:$node-$debian
mamba_image=localhost/trueup-stand-in-micromamba:$debian
certificates=/etc/ssl/certs/ca-certificates.crt

if ! buildah inspect --type image "$mamba_image" >/dev/null 2>&1; then
  container=$(buildah from scratch)
  trap 'buildah rm "$container" >/dev/null' EXIT
  root=$(buildah mount "$container")
  debootstrap --variant=minbase "$debian" "$root" >/dev/null
  rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*
  chroot "$root" useradd --uid 1000 --create-home node
  micromamba create --yes --quiet --prefix "$root/opt/node" --relocate-prefix /opt/node --always-copy \
    --override-channels --channel conda-forge "nodejs=$node"
  ln -s /opt/node/bin/node /opt/node/bin/npm "$root/usr/local/bin/"
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  # A network without registries reaches packages through a proxy, whose authority this machine knows.
  install -D -m 644 "$certificates" "$root/opt/authorities.crt"
  buildah config --env NODE_EXTRA_CA_CERTS=/opt/authorities.crt "$container"
  buildah commit --quiet "$container" "$node_image"

  install "$(command -v micromamba)" "$root/usr/bin/"
  buildah config --user 57439 --env HOME=/tmp --env MAMBA_SSL_VERIFY=/opt/authorities.crt "$container"
  buildah commit --quiet "$container" "$mamba_image"
fi

buildah build --layers --pull-never --build-arg "NODE_IMAGE=$node_image" --build-arg "MAMBA_IMAGE=$mamba_image" \
  --tag "trueup:$(node -p 'require("./package.json").version')" .

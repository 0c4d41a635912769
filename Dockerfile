FROM node:22-slim AS build
WORKDIR /build
COPY . .
RUN npm ci --ignore-scripts && npm run build && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git gpg openssh-client tini \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/package.json /opt/trueup/
COPY --from=build /build/node_modules /opt/trueup/node_modules
COPY --from=build /build/dist /opt/trueup/dist
USER 1000:1000
# git leaves helpers behind when it is stopped, and Node does not reap what it did not start.
ENTRYPOINT ["tini", "--", "node", "/opt/trueup/dist/cli/trueup.cjs"]

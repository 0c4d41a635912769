// Charts, and repositories on loopback to publish them in.

import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { toYaml } from '../../src/objects/yaml/write.ts';
import { listening } from './connecting.js';

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** The files of a chart whose one ConfigMap has its version. */
export const chartFiles = (name, version, more = {}) => ({
  'Chart.yaml': toYaml([{ apiVersion: 'v2', name, version, ...more }]),
  'templates/map.yaml': `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\ndata: {version: "{{ .Chart.Version }}"}\n`,
});

export const inFolder = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([path, text]) => [`${folder}/${path}`, text]));

export function packed(name, version, files = {}) {
  const blocks = Object.entries(inFolder(name, { ...chartFiles(name, version), ...files })).flatMap(([path, text]) => {
    const header = new Header({ path, size: text.length, mode: 0o644, type: 'File', mtime: new Date(0) });
    header.encode();
    return [header.block, Buffer.from(text), Buffer.alloc(-text.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

/** Serves `files`, unless `intercept` returns something. With `tls`, it speaks HTTPS. */
export async function chartServer(context, tls) {
  const entries = {};
  const serve = (request, response) => {
    site.requests.push({ url: request.url, authorization: request.headers.authorization });
    if (site.intercept?.(request, response)) return;
    const body = site.files[request.url];
    response.writeHead(body ? 200 : 404).end(body);
  };
  const server = tls ? createTlsServer(tls, serve) : createServer(serve);
  await listening(context, server);
  const { port } = server.address();
  const site = {
    port,
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}`,
    files: {},
    requests: [],
    publish(name, version, bytes = packed(name, version), entry = {}) {
      const file = `${name}-${version}.tgz`;
      const others = (entries[name] ?? []).filter((other) => other.version !== version);
      entries[name] = [...others, { name, version, urls: [file], digest: sha256(bytes), ...entry }];
      Object.assign(site.files, { [`/${file}`]: bytes, '/index.yaml': toYaml([{ apiVersion: 'v1', entries }]) });
      return bytes;
    },
  };
  return site;
}

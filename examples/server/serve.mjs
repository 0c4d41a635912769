// node serve.mjs [PORT]
//
// A stand-in for a git host and a chart repository, for docs/tutorials/server.md. It serves the git repositories and
// the files below the current folder. It is read-only, asks for no login, and listens only on loopback.

import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { promisify } from 'node:util';
import { createGunzip } from 'node:zlib';

/** Git's smart HTTP protocol. The dumb one, which any file server speaks, cannot fetch a single commit. */
async function uploadPack(request, ...args) {
  const env = { ...process.env, GIT_PROTOCOL: request.headers['git-protocol'] };
  const options = { env, encoding: 'buffer', maxBuffer: Infinity };
  const running = promisify(execFile)('git', ['upload-pack', '--stateless-rpc', ...args], options);
  const body = request.headers['content-encoding'] === 'gzip' ? request.pipe(createGunzip()) : request;
  body.on('error', () => running.child.kill()).pipe(running.child.stdin.on('error', () => {}));
  return (await running).stdout;
}

async function answer(request) {
  // Parsing the URL removes every `..` from its path.
  const path = `.${new URL(request.url, 'http://localhost').pathname}`;
  const [, repository, action] = /^(.*)\/(info\/refs|git-upload-pack)$/.exec(path) ?? [];
  if (!action) return ['application/octet-stream', await readFile(path)];
  if (action === 'git-upload-pack')
    return ['application/x-git-upload-pack-result', await uploadPack(request, repository)];
  const refs = await uploadPack(request, '--advertise-refs', repository);
  return ['application/x-git-upload-pack-advertisement', `001e# service=git-upload-pack\n0000${refs.toString()}`];
}

const server = createServer((request, response) => {
  answer(request).then(
    ([type, body]) => response.writeHead(200, { 'content-type': type }).end(body),
    () => response.writeHead(404).end(),
  );
});
server.listen(Number(process.argv[2] ?? 8418), '127.0.0.1', () =>
  console.log(`Serving this folder at http://127.0.0.1:${server.address().port}`),
);

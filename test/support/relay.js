import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, constants, createSecureServer } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';

const HOP_HEADERS = ['host', 'connection', 'keep-alive', 'transfer-encoding', ':authority', ':scheme', ':status'];
const without = (headers) =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.includes(name)));

/**
 * Stands in front of a real API server, with that server's own certificate. It records each request, and gives
 * `intercept` the chance to spoil it. An interceptor that returns nothing lets the request through.
 */
export async function startRelay(sandbox, { name = 'sandbox', http1 = false, prefix = '', tls = {} } = {}) {
  const [cert, key] = ['crt', 'key'].map((ending) =>
    readFileSync(join(sandbox.folder, name, 'certs', `apiserver.${ending}`)),
  );
  const sockets = new Set();
  let upstream;
  const relay = { requests: [], intercept: undefined, connections: 0 };

  const send = (request) => {
    if (!upstream || upstream.closed || upstream.destroyed)
      upstream = connect(`https://127.0.0.1:${sandbox.port}`, { ca: cert }).on('error', () => {});
    const stream = upstream.request(
      { ...without(request.headers), ':method': request.method, ':path': request.path },
      { endStream: request.body.length === 0 },
    );
    if (request.body.length > 0) stream.end(request.body);
    return stream.on('error', () => {});
  };

  const handle = async (incoming, outgoing) => {
    const body = Buffer.concat(await incoming.toArray());
    const path = incoming.url.slice(prefix.length);
    const headers = { ...incoming.headers };
    // Node joins repeated headers, and the server would take "a, b" for one group.
    const groups = incoming.rawHeaders.filter(
      (_, index) => incoming.rawHeaders[index - 1]?.toLowerCase() === 'impersonate-group',
    );
    if (groups.length > 0) headers['impersonate-group'] = groups;
    const isWrite = incoming.method !== 'GET' && !path.includes('dryRun=');
    const request = {
      method: incoming.method,
      path,
      headers,
      body,
      isWrite,
      socket: incoming.socket,
      protocol: incoming.httpVersion,
      time: Date.now(),
    };
    relay.requests.push(request);

    const faults = {
      status: (code, fields = {}, extra = {}) => {
        outgoing.writeHead(code, { 'content-type': 'application/json', ...extra });
        outgoing.end(JSON.stringify({ kind: 'Status', apiVersion: 'v1', status: 'Failure', code, ...fields }));
        return true;
      },
      drop: () => {
        for (const socket of sockets) socket.destroy();
        return true;
      },
      /** The server acts on the request, but its answer never arrives. */
      deliver: () => once(send(request).resume(), 'close').then(() => true),
      goAway: () => {
        incoming.stream.session.goaway(constants.NGHTTP2_NO_ERROR, Math.max(incoming.stream.id - 2, 1));
        incoming.stream.close(constants.NGHTTP2_REFUSED_STREAM);
        return true;
      },
      reset: () => {
        outgoing.writeHead(200, { 'content-type': 'application/json' });
        incoming.stream.close(constants.NGHTTP2_INTERNAL_ERROR);
        return true;
      },
      cutShort: () => {
        outgoing.writeHead(200, { 'content-type': 'application/json' });
        outgoing.write('{"kind":"List","items":[', () => incoming.stream.close(constants.NGHTTP2_NO_ERROR));
        return true;
      },
    };
    // This may still run inside Node's HTTP/2 parser, which can use a stream after a fault has freed it.
    if (relay.intercept) await setImmediate();
    if (!incoming.url.startsWith(prefix)) return faults.status(404);
    if (await relay.intercept?.(request, faults)) return undefined;

    const stream = send(request);
    stream.on('response', (received) => {
      request.status = received[':status'];
      stream.pipe(outgoing.writeHead(request.status, without(received)));
    });
    stream.on('error', () => outgoing.destroy());
    // With any other code, Node sends the reset at once, which is where it can loop until memory runs out.
    return outgoing.on('close', () => stream.close(constants.NGHTTP2_CANCEL));
  };

  const server = (http1 ? createHttpsServer : createSecureServer)({ cert, key, ...tls }, (incoming, outgoing) => {
    handle(incoming, outgoing).catch(() => outgoing.destroy());
  });
  server.on('connection', (socket) => {
    relay.connections++;
    sockets.add(socket.on('close', () => sockets.delete(socket)));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(relay, {
    port: server.address().port,
    writes: () => relay.requests.filter(({ isWrite }) => isWrite),
    /** Forgets the requests so far. */
    reset: () => void (relay.requests.length = 0),
    close: () => {
      for (const socket of sockets) socket.destroy();
      upstream?.destroy();
      server.close();
    },
  });
}

/** Writes to an app's own objects, as opposed to its parent and its Lease. */
export function isObjectWrite({ isWrite, path, body }) {
  return isWrite && !path.includes('/leases') && !path.includes('/trueup.') && !body.includes('"name":"trueup.');
}

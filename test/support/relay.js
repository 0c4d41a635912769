import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, constants, createSecureServer } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';

const { NGHTTP2_CANCEL, NGHTTP2_INTERNAL_ERROR, NGHTTP2_NO_ERROR, NGHTTP2_REFUSED_STREAM } = constants;
const HOP_HEADERS = new Set('host connection keep-alive transfer-encoding :authority :scheme :status'.split(' '));
const JSON_TYPE = { 'content-type': 'application/json' };
const ignore = () => {};

function endToEnd(headers, rawHeaders = []) {
  const kept = {};
  for (const name in headers) if (!HOP_HEADERS.has(name)) kept[name] = headers[name];
  // Node joins repeated headers, and the server would take "a, b" for one group.
  if (kept['impersonate-group'])
    kept['impersonate-group'] = rawHeaders.filter((_, at) => rawHeaders[at - 1]?.toLowerCase() === 'impersonate-group');
  return kept;
}

const bodyOf = (stream) =>
  new Promise((resolve) => {
    const chunks = [];
    stream.on('data', (chunk) => chunks.push(chunk)).on('end', () => resolve(Buffer.concat(chunks)));
  });

// Streams are closed with CANCEL and never destroyed: Node 20 can loop in `destroy` until memory runs out.
const http2Exchange = (stream, headers, _flags, rawHeaders) => ({
  protocol: '2.0',
  method: headers[':method'],
  url: headers[':path'],
  headers: endToEnd(headers, rawHeaders),
  body: stream.on('error', ignore).endAfterHeaders ? Buffer.alloc(0) : bodyOf(stream),
  output: stream,
  isOpen: () => !stream.closed && !stream.destroyed,
  respond: (status, fields) => stream.respond({ ...fields, ':status': status }, { sendDate: !fields.date }),
  cancel: () => stream.close(NGHTTP2_CANCEL),
});

const http1Exchange = (request, response) => ({
  protocol: request.httpVersion,
  method: request.method,
  url: request.url,
  headers: endToEnd(request.headers, request.rawHeaders),
  body: bodyOf(request),
  output: response,
  isOpen: () => !response.destroyed,
  respond: (status, fields) => response.writeHead(status, fields),
  cancel: () => response.destroy(),
});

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
  const drop = () => sockets.forEach((socket) => socket.destroy());

  const send = ({ method, path, headers, body }) => {
    if (!upstream || upstream.closed || upstream.destroyed)
      upstream = connect(`https://127.0.0.1:${sandbox.port}`, { ca: cert }).on('error', ignore);
    const stream = upstream.request({ ...headers, ':method': method, ':path': path }, { endStream: body.length === 0 });
    if (body.length > 0) stream.end(body);
    return stream.on('error', ignore);
  };

  const faultsFor = (request, { output, respond }) => ({
    status: (code, fields = {}, extra = {}) => {
      respond(code, { ...JSON_TYPE, ...extra });
      output.end(JSON.stringify({ kind: 'Status', apiVersion: 'v1', status: 'Failure', code, ...fields }));
      return true;
    },
    /** Answers in place of a kubelet, which the sandbox does not have. */
    text: (body, extra = {}) => {
      respond(200, { 'content-type': 'text/plain', ...extra });
      output.end(body);
      return true;
    },
    drop: () => {
      drop();
      return true;
    },
    /** The server acts on the request, but its answer never arrives. */
    deliver: () => once(send(request).resume(), 'close').then(() => setImmediate(true)),
    goAway: () => {
      output.session.goaway(NGHTTP2_NO_ERROR, Math.max(output.id - 2, 1));
      output.close(NGHTTP2_REFUSED_STREAM);
      return true;
    },
    reset: () => {
      respond(200, JSON_TYPE);
      output.close(NGHTTP2_INTERNAL_ERROR);
      return true;
    },
    cutShort: () => {
      respond(200, JSON_TYPE);
      output.write('{"kind":"List","items":[', () => output.close(NGHTTP2_NO_ERROR));
      return true;
    },
  });

  const handle = async (exchange) => {
    const { protocol, method, url, headers, output } = exchange;
    const path = url.slice(prefix.length);
    const isWrite = method !== 'GET' && !path.includes('dryRun=');
    const request = { protocol, method, path, headers, body: await exchange.body, isWrite, time: Date.now() };
    relay.requests.push(request);
    if (!url.startsWith(prefix)) return faultsFor(request, exchange).status(404);
    if (relay.intercept) {
      // This may still run inside Node's HTTP/2 parser, which can use a stream after a fault has freed it.
      await setImmediate();
      if (await relay.intercept?.(request, faultsFor(request, exchange))) return undefined;
    }

    const stream = send(request);
    stream.on('response', (received) => {
      request.status = received[':status'];
      if (!exchange.isOpen()) return stream.close(NGHTTP2_CANCEL);
      exchange.respond(request.status, endToEnd(received));
      return stream.pipe(output);
    });
    stream.on('close', () => stream.readableEnded || exchange.cancel());
    return output.on('close', () => stream.close(NGHTTP2_CANCEL));
  };

  const server = (http1 ? createHttpsServer : createSecureServer)({ cert, key, ...tls });
  server.on(http1 ? 'request' : 'stream', (...parts) => {
    const exchange = (http1 ? http1Exchange : http2Exchange)(...parts);
    handle(exchange).catch(exchange.cancel);
  });
  server.on('connection', () => relay.connections++);
  // The TLS sockets, since a session does not notice at once that the TCP socket beneath one has been destroyed.
  server.on('secureConnection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(relay, {
    port: server.address().port,
    writes: () => relay.requests.filter(({ isWrite }) => isWrite),
    /** Forgets the requests so far. */
    reset: () => void (relay.requests.length = 0),
    close: () => {
      server.on('secureConnection', drop).close();
      drop();
      upstream?.close();
    },
  });
}

/** Writes to an app's own objects, as opposed to its parent and its Lease. */
export function isObjectWrite({ isWrite, path, body }) {
  return isWrite && !path.includes('/leases') && !path.includes('/trueup.') && !body.includes('"name":"trueup.');
}

// /healthz, /readyz, /metrics, and the routes that a service adds to its runtime.

import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onAbort } from '../base/clock.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import type { Runtime } from './runtime.ts';

export interface ListenAddress {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

const MAX_REASONS = 100;

/** Serves until the signal is aborted. `unready` gives the service's reasons for not being ready. */
export async function serve(
  runtime: Runtime,
  address: ListenAddress,
  unready: () => string[],
  signal: AbortSignal,
): Promise<void> {
  const { registry } = runtime;
  const server = createServer((request, response) => {
    const path = request.url?.split('?', 1)[0];
    const route = runtime.routes.get(path ?? '');
    if (route) route(request, response);
    else if (path === '/healthz') void runtime.livenessFailures().then((reasons) => respondToProbe(response, reasons));
    else if (path === '/readyz') respondToProbe(response, [...runtime.readinessFailures(), ...unready()]);
    else if (runtime.site && (path !== '/metrics' || runtime.site.isPublic(request)))
      runtime.site.handle(request, response);
    else if (path !== '/metrics') respond(response, 404, 'there are /healthz, /readyz and /metrics\n');
    else
      registry.metrics().then(
        (text) => respond(response, 200, text, registry.contentType),
        (error: unknown) => respond(response, 500, `${messageOf(error)}\n`),
      );
  });
  try {
    await once(server.listen(address.port, address.host), 'listening');
  } catch (error) {
    throw new TrueupError({
      code: 'ListenFailed',
      message: `cannot listen on ${address.host ?? ''}:${address.port}: ${messageOf(error)}`,
    });
  }
  const { address: host, port, family } = server.address() as AddressInfo;
  runtime.log.write('info', 'listening', { address: family === 'IPv6' ? `[${host}]:${port}` : `${host}:${port}` });
  onAbort(signal, () => server.close().closeAllConnections());
}

function respondToProbe(response: ServerResponse, reasons: readonly string[]): void {
  const rest = reasons.length > MAX_REASONS ? [`and ${reasons.length - MAX_REASONS} more`] : [];
  const lines = [...reasons.slice(0, MAX_REASONS), ...rest].map((line) => `${line.replace(/\p{Cc}+/gu, ' ')}\n`);
  respond(response, reasons.length > 0 ? 503 : 200, lines.join('') || 'ok\n');
}

export function respond(
  response: ServerResponse,
  status: number,
  text: string,
  type = 'text/plain; charset=utf-8',
): void {
  response.writeHead(status, { 'content-type': type, 'x-content-type-options': 'nosniff' }).end(text);
}

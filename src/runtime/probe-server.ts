// /healthz, /readyz, /metrics, and the routes that a service adds to its runtime.

import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onAbort } from '../base/clock.ts';
import { messageOf, TrueupError } from '../base/errors.ts';
import type { Runtime } from './runtime.ts';

export interface ListenAddress {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

export interface ListenAddresses {
  readonly listen?: ListenAddress | undefined;
  /** The metrics are then served only here, so that the other address can be published. */
  readonly metricsListen?: ListenAddress | undefined;
}

const MAX_REASONS = 100;

/** Serves until the signal is aborted. `unready` gives the service's reasons for not being ready. */
export async function serve(
  runtime: Runtime,
  { listen, metricsListen }: ListenAddresses,
  unready: () => string[],
  signal: AbortSignal,
): Promise<void> {
  const { registry, log } = runtime;
  const sendMetrics = (response: ServerResponse): void =>
    void registry.metrics().then(
      (text) => respond(response, 200, text, registry.contentType),
      (error: unknown) => respond(response, 500, `${messageOf(error)}\n`),
    );
  const paths = metricsListen ? '/healthz and /readyz' : '/healthz, /readyz and /metrics';
  const onRequest: RequestListener = (request, response) => {
    const path = pathOf(request);
    const route = runtime.routes.get(path);
    if (route) route(request, response);
    else if (path === '/healthz') void runtime.livenessFailures().then((reasons) => respondToProbe(response, reasons));
    else if (path === '/readyz') respondToProbe(response, [...runtime.readinessFailures(), ...unready()]);
    else if (path === '/metrics' && !metricsListen && !runtime.site?.isPublic(request)) sendMetrics(response);
    else if (runtime.site) runtime.site.handle(request, response);
    else respond(response, 404, `there are ${paths}\n`);
  };
  const onMetricsRequest: RequestListener = (request, response) =>
    pathOf(request) === '/metrics' ? sendMetrics(response) : respond(response, 404, 'there is /metrics\n');
  const start = async (message: string, wanted: ListenAddress, listener: RequestListener): Promise<void> => {
    const { address: host, port, family } = await listenOn(createServer(listener), wanted, signal);
    log.write('info', message, { address: family === 'IPv6' ? `[${host}]:${port}` : `${host}:${port}` });
  };
  if (listen) await start('listening', listen, onRequest);
  if (metricsListen) await start('serving metrics', metricsListen, onMetricsRequest);
}

function pathOf({ url = '' }: IncomingMessage): string {
  return url.split('?', 1)[0] ?? '';
}

/** Resolves to the address with its real port. The server and its connections are closed when the signal is aborted. */
export async function listenOn(
  server: Server,
  { host, port }: ListenAddress,
  signal: AbortSignal,
): Promise<AddressInfo> {
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new TrueupError({
      code: 'ListenFailed',
      message: `cannot listen on ${host ?? ''}:${port}: ${messageOf(error)}`,
    });
  }
  const address = server.address() as AddressInfo;
  onAbort(signal, () => server.close().closeAllConnections());
  return address;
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

// Where a process listens for reviews, and where it tells the API server to send them. Pure.

import { TrueupError } from '../../base/errors.ts';
import { checkName } from '../../objects/identity.ts';
import type { ListenAddress } from '../../runtime/index.ts';
import type { WebhookSettings } from './define.ts';
import type { Endpoint } from './webhooks.ts';

export const CONTAINER_PORT = 9443;
const LOOPBACK = /^(127(\.\d+){3}|localhost|\[::1\])$/;

/** Throws for settings that no cluster could use. */
export function checkWebhookSettings({ service, url }: WebhookSettings): void {
  const invalid = (message: string): TrueupError => new TrueupError({ code: 'InvalidArgument', message });
  if (service && url !== undefined) throw invalid('webhooks are reached through a Service or at a URL, and not both');
  if (service) checkName(service.namespace, 'a namespace');
  if (service) checkName(service.name, 'a Service');
  const parsed = URL.parse(url ?? '');
  if (url !== undefined && !(parsed?.protocol === 'https:' && parsed.href === `${parsed.origin}/`))
    throw invalid("the webhooks' URL must be https://HOST:PORT, such as https://host.docker.internal:9443");
}

/** `server` is the API server's URL. An empty host stands for every interface. */
export function listenAddressFor({ service, url, listen }: WebhookSettings, server: string): ListenAddress {
  // A remote API server would dial its own loopback address.
  if (!service && !url && !LOOPBACK.test(new URL(server).hostname))
    throw new TrueupError({
      code: 'WebhookUnreachable',
      message: `the API server ${server} is on another machine, and has no address at which to call validate and mutate`,
    });
  const port = service ? CONTAINER_PORT : url ? Number(new URL(url).port || 443) : 0;
  const host = listen?.host ?? (service ? '' : '127.0.0.1');
  return { host: host || undefined, port: listen?.port ?? port };
}

/** `listening` has the port that the server got. */
export function endpointFor({ service, url }: WebhookSettings, listening: ListenAddress): Endpoint {
  if (service) return { service };
  const host = listening.host?.includes(':') ? `[${listening.host}]` : (listening.host ?? '');
  return {
    url: new URL(url ?? `https://${['', '0.0.0.0', '[::]'].includes(host) ? '127.0.0.1' : host}:${listening.port}`),
  };
}

// Works out a webhook's URL, timeout and credentials from its spec.

import { durationOf } from '../../base/clock.ts';
import type { CredentialRef } from '../definition.ts';
import type { HookSpec, WebhookAuth, WebhookSpec } from '../metacontroller/api.ts';

export interface WebhookEndpoint extends WebhookAuth {
  readonly url: URL;
  readonly version: 'v1' | 'v2';
  readonly isStrict: boolean;
  readonly timeout: number;
  readonly etag: WebhookSpec['etag'];
}

const DEFAULT_TIMEOUT = 10_000;

/** Returns the endpoint, or a phrase that says what is wrong with the spec. */
export function endpointOf(
  { version = 'v1', webhook }: HookSpec,
  configs: readonly (WebhookAuth & { host: string })[],
): WebhookEndpoint | string {
  if (!webhook) return 'needs a webhook';
  const { service, path, timeout = '0', etag } = webhook;
  const text =
    webhook.url ??
    (service &&
      path !== undefined &&
      `${service.protocol ?? 'http'}://${service.name}.${service.namespace}:${service.port ?? 80}${path}`);
  if (!text) return 'needs a url, or both a service and a path';
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) return 'has no http or https URL';
  const url = new URL(text);
  const milliseconds = durationOf(timeout.replace(/^\+/, '').replace(/^-.*/, '0'));
  if (milliseconds === undefined) return 'has a timeout that is not a duration, such as 10s';

  const isForHost = ({ host }: { host: string }): boolean =>
    URL.canParse(`${url.protocol}//${host}`) && new URL(`${url.protocol}//${host}`).host === url.host;
  const hasOwn = webhook.caBundle ?? webhook.clientTLS ?? webhook.authorization ?? webhook.basicAuth;
  const { caBundle, clientTLS, authorization, basicAuth } = (hasOwn ? webhook : configs.find(isForHost)) ?? {};
  if (authorization && basicAuth) return 'has both authorization and basicAuth';
  if (authorization?.type?.trim().toLowerCase() === 'basic')
    return 'has the authorization type Basic, which is what basicAuth is for';
  if (caBundle && [caBundle.inline, caBundle.secretRef, caBundle.configMapRef].filter(Boolean).length !== 1)
    return 'must give its caBundle exactly one of inline, secretRef and configMapRef';
  const isStrict = (webhook.responseUnMarshallMode ?? (version === 'v2' ? 'strict' : 'loose')) === 'strict';
  const auth = { caBundle, clientTLS, authorization, basicAuth };
  return { ...auth, url, version, isStrict, timeout: milliseconds || DEFAULT_TIMEOUT, etag };
}

export function credentialsOf({ caBundle, clientTLS, authorization, basicAuth }: WebhookAuth): CredentialRef[] {
  const secrets = [caBundle, clientTLS, authorization, basicAuth].flatMap((part) => part?.secretRef ?? []);
  return [
    ...secrets.map(({ namespace, name }) => ({ kind: 'Secret' as const, namespace, name })),
    ...(caBundle?.configMapRef ? [{ kind: 'ConfigMap' as const, ...caBundle.configMapRef }] : []),
  ];
}

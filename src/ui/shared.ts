// The web view of a server, for a team. It is served beside the probes, and acts as whoever has signed in.

import { untilAborted } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { ensureNamespace } from '../engine/index.ts';
import { hasStatus } from '../kube/api-error.ts';
import { bytesIn } from '../objects/redact.ts';
import type { Runtime } from '../runtime/index.ts';
import { readSecret } from '../server/index.ts';
import { oidcLogin } from './auth/oidc-login.ts';
import { ensureSessionKey } from './auth/session-key.ts';
import type { OidcOptions, UiOptions } from './options.ts';
import { Site } from './site.ts';

interface SharedUiOptions {
  /** The server's own. */
  readonly namespace: string;
  readonly publicUrl: URL | undefined;
  readonly oidc: OidcOptions;
}

/** Resolves once it serves. `stopped` resolves once the signal is aborted and the last action has ended. */
export async function startSharedUi(
  runtime: Runtime,
  options: UiOptions,
  { namespace, publicUrl, oidc }: SharedUiOptions,
): Promise<{ stopped: Promise<void> }> {
  const client = options.home.client.with({ signal: options.signal });
  const key = await ensureSessionKey(client, namespace).catch(async (error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
    await ensureNamespace(client, { namespace });
    return ensureSessionKey(client, namespace);
  });
  const readClientSecret = async (): Promise<string | undefined> => {
    const name = oidc.secretName;
    if (name === undefined) return undefined;
    const secret = bytesIn(await readSecret(client, { metadata: { namespace } }, { name }), 'clientSecret');
    if (secret?.length) return secret.toString().trim();
    throw new TrueupError({ code: 'SecretNotFound', message: `the Secret ${namespace}/${name} has no clientSecret` });
  };
  const site = new Site(options, oidcLogin({ options: oidc, key, publicUrl, readClientSecret, log: options.log }));
  runtime.site = site;
  return { stopped: untilAborted(options.signal).then(() => site.settled()) };
}

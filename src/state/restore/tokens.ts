// A ServiceAccount's token is valid only in the cluster that issued it, so its Secret is restored empty, and filled there.

import { TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { SECRETS, type Resource } from '../../kube/resource.ts';
import { stringAt } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import { problemWith } from '../checkpoint.ts';
import { accountOf } from '../save/entry.ts';

const SERVICE_ACCOUNTS: Resource = { ...SECRETS, kind: 'ServiceAccount', plural: 'serviceaccounts' };
const TIMEOUT = 30_000;

async function waitFor(client: Client, object: KubeObject, failure: string, isDone: () => Promise<boolean>) {
  if (await pollUntil(client, { interval: 100, deadline: client.clock.now() + TIMEOUT }, isDone)) return;
  throw new TrueupError(problemWith({ object }, 'VerificationFailed', failure));
}

/** Kubernetes deletes the Secret if its account is missing, and a new namespace gets `default` only after a moment. */
export async function waitForAccount(client: Client, secret: KubeObject): Promise<void> {
  const [{ namespace }, name] = [secret.metadata, accountOf(secret)];
  if (name === undefined) return;
  await waitFor(client, secret, `is the token of the ServiceAccount ${name}, which does not exist`, () =>
    client
      .get(SERVICE_ACCOUNTS, { namespace, name }, { metadataOnly: true })
      .then(Boolean, tolerate(403))
      .then((exists) => exists ?? true),
  );
}

/** Also returns if the Secret has gone, which the verification then reports. */
export async function waitForToken(client: Client, secret: KubeObject): Promise<void> {
  if (accountOf(secret) === undefined) return;
  await waitFor(client, secret, 'has not been given a token by the cluster', async () => {
    const live = await client.get(SECRETS, secret.metadata);
    return !live || Boolean(stringAt(live, 'data.token'));
  });
}

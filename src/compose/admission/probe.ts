// Finds out whether a configuration is in force, and whether the API server can reach the process at all.

import { messageOf, TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import { ResourceManager } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { LEASES } from '../../kube/resource.ts';
import { PROBE_LABEL } from './webhooks.ts';

const PATIENCE = 10_000;

/**
 * Dry-runs a Lease that only the configuration's probe webhook matches, until that is called. A user who may not
 * create Leases learns nothing, and goes on.
 */
export async function untilInForce(client: Client, namespace: string, token: string, url: URL): Promise<void> {
  const manager = new ResourceManager(client.with({ retryTimeout: 0 }), { policy: { allowDataLoss: false } });
  const metadata = { namespace, name: 'trueup-webhook-probe', labels: { [PROBE_LABEL]: token } };
  const lease = { apiVersion: 'coordination.k8s.io/v1', kind: LEASES.kind, metadata };
  const options = { interval: { first: 20, longest: 500 }, deadline: client.clock.now() + PATIENCE };
  const refusal = await pollUntil(client, options, () =>
    manager.create(LEASES, lease, { dryRun: true }).then(() => undefined, messageOf),
  );
  client.signal?.throwIfAborted();
  const [, cause] =
    /failed calling webhook .*?(?:Post "[^"]*": |failed to call webhook: (?!Post))(.*)/.exec(refusal ?? '') ?? [];
  if (refusal !== undefined && cause === undefined) return;
  throw new TrueupError({
    code: 'WebhookUnreachable',
    message: `the API server does not reach ${url.origin}, so no request is checked: ${cause ?? 'it has not called'}`,
  });
}

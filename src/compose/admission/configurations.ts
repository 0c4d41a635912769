// Writes and removes the two webhook configurations of one name.

import { TrueupError } from '../../base/errors.ts';
import { candidateOf, WholeObjectStrategy, ResourceManager } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import { refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { HookType } from './hook.ts';
import { CONFIGURATIONS } from './webhooks.ts';

const POLICY = { allowDataLoss: false };

/** `trueup.dev/protect` holds here, which lets somebody change a configuration by hand in an emergency. */
export async function writeConfiguration(
  client: Client,
  cache: InformerCache,
  type: HookType,
  object: KubeObject,
  live: KubeObject | undefined,
): Promise<void> {
  const manager = new ResourceManager(client, { policy: POLICY, cache });
  const strategy = new WholeObjectStrategy();
  const step = await manager.diff(strategy, { desired: { resource: CONFIGURATIONS[type], object }, live });
  const result = await manager.apply(strategy, step);
  if ('protectedBy' in result) throw kept(object, result.protectedBy);
}

export async function removeConfiguration(
  client: Client,
  cache: InformerCache | undefined,
  type: HookType,
  live: KubeObject,
): Promise<void> {
  const manager = new ResourceManager(client, { policy: POLICY, cache });
  const deletion = await manager.delete({ ...candidateOf(CONFIGURATIONS[type], live), isBookkeeping: true });
  if (deletion.state === 'kept') throw kept(live, deletion.reason);
}

function kept(object: KubeObject, { code, message }: { code: string; message: string }): TrueupError {
  return new TrueupError({
    code,
    object: refOf(object),
    message: `is out of date, but is not updated, since ${message}`,
  });
}

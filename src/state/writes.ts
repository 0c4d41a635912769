// How a restore and a move use the engine's `ResourceManager`.

import type { Problem } from '../base/errors.ts';
import { ResourceManager, type LiveObject, type ResourceManagerOptions } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { refOf } from '../objects/identity.ts';
import { problemWith } from './checkpoint.ts';

export type ResourceObject = Pick<LiveObject, 'resource' | 'object'>;

/** Strict validation parses a body twice, and a restore reads back what it wrote in any case. */
export const UNVALIDATED = { metadataOnly: true, fieldValidation: 'Ignore' } as const;

export function managerFor(client: Client, policy: Partial<ResourceManagerOptions['policy']> = {}): ResourceManager {
  return new ResourceManager(client, {
    fieldManager: 'trueup-state',
    policy: { allowDataLoss: false, protectable: undefined, ...policy },
  });
}

/** A problem for each of these live objects that may not be changed, so that a plan can fail before its first write. */
export async function protectionProblems(
  client: Client,
  items: readonly Pick<ResourceObject, 'object'>[],
): Promise<Problem[]> {
  const manager = managerFor(client);
  const problems = items.map(async (item) => {
    const reason = await manager.whyProtected(refOf(item.object), item.object.metadata);
    return reason ? [problemWith(item, reason.code, `cannot be changed, since ${reason.message}`)] : [];
  });
  return (await Promise.all(problems)).flat();
}

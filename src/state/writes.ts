// How a restore and a move use the engine's `ResourceManager`.

import { limiter } from '../base/async.ts';
import type { Problem } from '../base/errors.ts';
import { ResourceManager, type LiveObject, type ResourceManagerOptions } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { refOf } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { problemWith } from './checkpoint.ts';

export type ResourceObject = Pick<LiveObject, 'resource' | 'object'>;

/** Strict validation parses a body twice, and a restore reads back what it wrote in any case. */
export const UNVALIDATED = { metadataOnly: true, fieldValidation: 'Ignore' } as const;

const LARGE_OBJECT = 128 * 1024;
const LARGE_OBJECTS_AT_ONCE = 6;

export function managerFor(client: Client, policy: Partial<ResourceManagerOptions['policy']> = {}): ResourceManager {
  return new ResourceManager(client, {
    fieldManager: 'trueup-state',
    policy: { allowDataLoss: false, protectable: undefined, ...policy },
  });
}

/** A request that is under way holds its body as text and as bytes, so only a few large objects are sent at once. */
export function uploadLimiter(): <T>(object: KubeObject, send: () => Promise<T>) => Promise<T> {
  const limit = limiter(LARGE_OBJECTS_AT_ONCE);
  return (object, send) => (textLengthOf(object) > LARGE_OBJECT ? limit(send) : send());
}

function textLengthOf(value: unknown): number {
  if (typeof value === 'string') return value.length;
  return Object.values(value ?? {}).reduce((sum: number, item) => sum + textLengthOf(item), 0);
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

// A controller's own bookkeeping: statuses, finalizers, owner references and ControllerRevisions. It goes on under
// `trueup.dev/protect`, or else a protected parent could neither report an error nor finish being deleted.

import { ConflictError } from '../../engine/model/rejections.ts';
import { ResourceManager, type EditOptions, type WriteThroughCache } from '../../engine/resource/manager.ts';
import type { Client } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import { retryOnConflict } from '../../kube/retry-on-conflict.ts';
import type { Fields } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';

/** A parent, and the means to keep its books. */
export interface ParentScope {
  readonly parent: KubeObject;
  readonly resource: Resource;
  readonly bookkeeper: ResourceManager;
}

const STATUS_ATTEMPTS = 6;

export function bookkeeperFor(client: Client, cache: WriteThroughCache): ResourceManager {
  return new ResourceManager(client, { policy: { allowDataLoss: false, protectable: [] }, cache });
}

/** For a status that is ours alone: it is written even if the rest of the object has changed since it was read. */
export function overwriteStatus(
  bookkeeper: ResourceManager,
  resource: Resource,
  object: KubeObject,
  status: Fields,
  options?: EditOptions,
): Promise<KubeObject> {
  const { client } = bookkeeper;
  const attempt = async (conflicts: number): Promise<KubeObject> => {
    const live = conflicts === 0 ? object : await client.get(resource, object.metadata);
    if (!live || live.metadata.uid !== object.metadata.uid) throw new ConflictError(undefined, 404);
    return bookkeeper.updateStatus(resource, live, status, options);
  };
  const isConflict = (error: unknown): boolean => error instanceof ConflictError && error.status === 409;
  return retryOnConflict(client, attempt, { attempts: STATUS_ATTEMPTS, isConflict });
}

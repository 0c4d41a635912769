// Jobs and Pods that run to completion must not run twice. If such a copy simply vanished, the hub could not tell
// whether it had finished, so a finalizer keeps it until its outcome is stored.

import { bookkeepingManager, ConflictError } from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import { PODS, type Resource } from '../../kube/resource.ts';
import { conditionOf } from '../../objects/conditions.ts';
import { at, numberAt, stringAt } from '../../objects/data/values.ts';
import { kindKeyOf } from '../../objects/identity.ts';
import { withFinalizer } from '../../objects/metadata.ts';
import type { KubeObject } from '../../objects/types.ts';
import { OUTCOME_FINALIZER, type JobOutcome } from '../api/types.ts';

const JOBS: Resource = { ...PODS, group: 'batch', kind: 'Job', plural: 'jobs' };

export function runsToCompletion(object: KubeObject): boolean {
  const kind = kindKeyOf(object);
  return kind === 'Job.batch' || (kind === 'Pod' && (at(object, 'spec.restartPolicy') ?? 'Always') !== 'Always');
}

export function jobOutcomeOf(live: KubeObject | undefined): JobOutcome | undefined {
  if (!live || !runsToCompletion(live)) return undefined;
  const holds = (type: string): boolean => conditionOf(live, type)?.status === 'True';
  const phase = holds('Complete') ? 'Succeeded' : holds('Failed') ? 'Failed' : stringAt(live, 'status.phase');
  if (phase !== 'Succeeded' && phase !== 'Failed') return undefined;
  return { phase, succeeded: numberAt(live, 'status.succeeded'), failed: numberAt(live, 'status.failed') };
}

export function hasOutcomeFinalizer(live: KubeObject): boolean {
  return live.metadata.finalizers?.includes(OUTCOME_FINALIZER) ?? false;
}

/** Does nothing if the copy is no longer at `resourceVersion`, because it may have finished meanwhile. */
export async function removeOutcomeFinalizer(
  client: Client,
  live: KubeObject,
  resourceVersion?: string,
): Promise<void> {
  const { finalizers } = withFinalizer(live, OUTCOME_FINALIZER, false).metadata;
  await bookkeepingManager(client)
    .patch(
      live.kind === 'Pod' ? PODS : JOBS,
      live,
      { metadata: { resourceVersion, finalizers } },
      { metadataOnly: true },
    )
    .catch((error: unknown) => error instanceof ConflictError || Promise.reject(error));
}

/** For a cluster that leaves the hub, after which nothing else would remove the finalizers. */
export async function removeAllOutcomeFinalizers(client: Client, labelSelector: string): Promise<void> {
  for (const resource of [JOBS, PODS]) {
    const { items } = await client.list(resource, { labelSelector, metadataOnly: true });
    await Promise.all(items.filter(hasOutcomeFinalizer).map((live) => removeOutcomeFinalizer(client, live)));
  }
}

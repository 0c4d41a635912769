// Writes one copy as the engine writes an app's objects. The FederatedObject's status stands in for the inventory.

import { failOn } from '../../base/errors.ts';
import {
  changeOfStep,
  policyOf,
  ServerSideApply,
  warningsOnly,
  writtenOf,
  type Change,
  type DesiredObject,
  type SkipReason,
  type Step,
} from '../../engine/index.ts';
import type { Resource } from '../../kube/resource.ts';
import { kindKey, refKey, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import { hashesOfCopy, proofOf } from './proof.ts';
import type { Copy } from './render.ts';

interface AppliedCopy {
  /** The whole copy, as the member returned it. */
  readonly stored: KubeObject;
  readonly proof: string;
  /** Undefined if the copy needed no write. */
  readonly change: Change | undefined;
}

/** How long to wait for an object that is being replaced, or that somebody else has deleted. The queue then retries. */
const MAX_WAIT = 2000;

/** Throws `AlreadyOwnedError` for an object that is not the hub's, unless it `adopts`. */
export async function applyCopy(
  clusterClient: ClusterClient,
  resource: Resource,
  { object, digest }: Copy,
  { adopts, isLikelyNew }: { adopts: boolean; isLikelyNew: boolean },
): Promise<AppliedCopy | { protectedBy: SkipReason }> {
  const { client, identity } = clusterClient;
  const ref = refOf(object);
  const desired: DesiredObject = {
    object,
    digest,
    ref,
    resource,
    key: refKey(ref),
    kind: kindKey(ref),
    served: true,
    origin: undefined,
    dependsOn: undefined,
    component: undefined,
    componentNeeds: undefined,
    provider: undefined,
  };
  const manager = clusterClient.managerFor(ref.namespace);
  const policy = { ...policyOf(), adopt: adopts ? 'always' : 'never' } as const;
  const progress = warningsOnly(client.clock, () => {}, MAX_WAIT);
  const strategy = new ServerSideApply({ app: identity.app, digestKey: identity.digestKey, policy, progress });
  // A create cannot overwrite anything, so it needs no dry run.
  const step: Step = isLikelyNew ? { action: 'create', desired } : await manager.diff(strategy, { desired });
  failOn(step.problems ?? []);
  const applied = await manager.apply(strategy, step);
  if ('protectedBy' in applied) return applied;
  const { action, entry, object: stored = object } = writtenOf(step, applied, identity.digestKey);
  const change = step.entry ? undefined : changeOfStep({ ...step, action });
  const hashed = { metadata: stored.metadata, hashes: hashesOfCopy(stored, identity.digestKey) };
  return { stored, proof: proofOf(hashed, entry.autoscaled ?? false), change };
}

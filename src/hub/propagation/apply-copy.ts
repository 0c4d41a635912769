// Writes one copy as the engine writes an app's objects. The FederatedObject's status stands in for the inventory.

import { hash } from 'node:crypto';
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
import { ourEntry } from '../../objects/fields.ts';
import { kindKey, refKey, refOf } from '../../objects/identity.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { Copy } from './render.ts';

interface AppliedCopy {
  readonly metadata: ObjectMeta;
  readonly fingerprint: string;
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
  const strategy = new ServerSideApply({ app: identity.app, policy, progress });
  // A create cannot overwrite anything, so it needs no dry run.
  const step: Step = isLikelyNew ? { action: 'create', desired } : await manager.diff(strategy, { desired });
  failOn(step.problems ?? []);
  const applied = await manager.apply(strategy, step);
  if ('protectedBy' in applied) return applied;
  const { action, entry, metadata = object.metadata } = writtenOf(step, applied);
  const change = step.entry ? undefined : changeOfStep({ ...step, action });
  return { metadata, fingerprint: fingerprintOf(metadata, entry.autoscaled ?? false), change };
}

/** Whether the live metadata shows that nothing has touched the copy since the `applyCopy` that gave `fingerprint`. */
export function isUpToDate(live: ObjectMeta, { digest }: Copy, fingerprint: string | undefined): boolean {
  return (
    !live.deletionTimestamp &&
    live.annotations?.[DIGEST_ANNOTATION] === digest &&
    (fingerprint === fingerprintOf(live, false) || fingerprint === fingerprintOf(live, true))
  );
}

/**
 * Whoever changes one of our fields takes it out of our `managedFields` entry, and so changes this hash. Under an
 * autoscaler the generation counts too, so that a change of replicas brings a check that the autoscaler is still there.
 */
function fingerprintOf(metadata: ObjectMeta, isAutoscaled: boolean): string {
  const { uid, annotations, generation } = metadata;
  const { time, fieldsV1 } = ourEntry(metadata) ?? {};
  const state = [uid, time, fieldsV1, annotations?.[DIGEST_ANNOTATION], isAutoscaled && generation];
  return hash('sha256', JSON.stringify(state), 'base64url').slice(0, 16);
}

// Compares a member with its inventory entry. Most edits take a field out of our `managedFields` entry, but a change of
// order, a mutating webhook or a CRD's pruning does not, so the values are compared too. Pure.

import { difference, fieldsOf, ourEntry, type FieldPath } from '../../../objects/fields.ts';
import { CRD, kindKeyOf } from '../../../objects/identity.ts';
import type { FieldsV1, KubeObject, ObjectMeta } from '../../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../../objects/well-known.ts';
import type { FieldHashes, InventoryEntry } from '../../model/inventory.ts';
import { REPLICAS } from './autoscalers.ts';
import { hashMetadata } from './field-hashes.ts';
import { fieldsOfIgnoredManagers, ignoredManagersOf } from './ignored-managers.ts';

/**
 * The kinds whose generation moves with every change outside `metadata` and `status`, and whose status subresource
 * cannot make such a change. A Service or an autoscaler has no such generation, and a custom resource loses a field
 * without it when its CRD does.
 */
export const COVERED_BY_GENERATION: ReadonlySet<string> = new Set([
  'CronJob.batch',
  CRD,
  'DaemonSet.apps',
  'Deployment.apps',
  'Ingress.networking.k8s.io',
  'Job.batch',
  'MutatingWebhookConfiguration.admissionregistration.k8s.io',
  'NetworkPolicy.networking.k8s.io',
  'PodDisruptionBudget.policy',
  'ReplicaSet.apps',
  'StatefulSet.apps',
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
]);

export interface Drift {
  /** The fields that have been taken from us. If the metadata cannot show which, this says why not. */
  readonly lost: readonly FieldPath[] | 'recreated' | 'rewritten';
  /**
   * How the fields that are still ours compare. `unread`: that takes the whole object. `unknown`: the entry has no
   * hashes, or fields other than the replicas have changed hands.
   */
  readonly values: 'same' | 'changed' | 'unread' | 'unknown';
}

const NO_DRIFT: Drift = { lost: [], values: 'same' };

/** `live` may be metadata only. `hashesOf` gives the hashes of the whole object, if that is at hand. */
export function driftSince(
  entry: InventoryEntry,
  live: KubeObject,
  key: Buffer,
  hashesOf?: () => FieldHashes | undefined,
): Drift {
  const { uid, resourceVersion, generation } = live.metadata;
  const recorded = entry.hashes;
  if (recorded && uid === entry.uid && resourceVersion && resourceVersion === entry.resourceVersion) return NO_DRIFT;
  const lost = lostFields(entry, live.metadata);
  if (typeof lost !== 'string' && ignoredManagersOf(live.metadata).length > 0) {
    const theirs = fieldsOfIgnoredManagers(live.metadata, live.metadata);
    const before = fieldsOf({ fieldsV1: JSON.parse(entry.fields) as FieldsV1 });
    const moved = [...lost, ...difference(difference(entry.ceded ?? [], before), theirs)];
    // What an ignored manager has taken is no drift, but the hashes still cover it.
    if (moved.length > 0) return { lost: difference(moved, theirs), values: 'unknown' };
  }
  if (!recorded || typeof lost === 'string' || lost.some((field) => field !== REPLICAS))
    return { lost, values: 'unknown' };
  const hashes = hashesOf?.();
  if (hashes) {
    const hasSameReplicas = lost.length > 0 || hashes.replicas === recorded.replicas;
    const isSame = hashes.metadata === recorded.metadata && hashes.body === recorded.body && hasSameReplicas;
    return { lost, values: isSame ? 'same' : 'changed' };
  }
  const hasSameBody = generation && generation === entry.generation && COVERED_BY_GENERATION.has(kindKeyOf(live));
  if (!hasSameBody) return { lost, values: 'unread' };
  return { lost, values: hashMetadata(live, entry, key) === recorded.metadata ? 'same' : 'changed' };
}

/** The part of an entry that metadata gives. */
export function entryFor(metadata: ObjectMeta, ignored: readonly FieldPath[] = [], autoscaled = false): InventoryEntry {
  const ours = ourEntry(metadata);
  return {
    uid: metadata.uid ?? '',
    digest: metadata.annotations?.[DIGEST_ANNOTATION] ?? '',
    time: ours?.time ?? '',
    fields: JSON.stringify(ours?.fieldsV1 ?? {}),
    ...(ignored.length > 0 && { ceded: ignored }),
    ...(autoscaled && { autoscaled }),
  };
}

export function lostFields(entry: InventoryEntry, metadata: ObjectMeta): Drift['lost'] {
  if (metadata.uid !== entry.uid) return 'recreated';
  const ours = ourEntry(metadata);
  // Without hashes, the time is the only sign of an apply that somebody made under our name.
  if (!ours || (!entry.hashes && ours.time !== entry.time)) return 'rewritten';
  let lost: FieldPath[] = [];
  if (JSON.stringify(ours.fieldsV1) !== entry.fields) {
    const [before, now] = [fieldsOf({ fieldsV1: JSON.parse(entry.fields) as FieldsV1 }), fieldsOf(ours)];
    if (difference(now, before).length > 0) return 'rewritten';
    lost = difference(difference(before, now), new Set(entry.ceded));
  }
  return lost.length === 0 && metadata.annotations?.[DIGEST_ANNOTATION] !== entry.digest ? 'rewritten' : lost;
}

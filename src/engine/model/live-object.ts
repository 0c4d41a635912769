import { hash } from 'node:crypto';
import type { ObjectRef } from '../../base/errors.ts';
import type { Resource } from '../../kube/resource.ts';
import { refKey, refTo } from '../../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';

/** An object that was read from a cluster, perhaps as metadata only. */
export interface LiveObject {
  readonly key: string;
  readonly resource: Resource;
  readonly object: KubeObject;
}

/** An object that is about to be deleted or released, as it was last read. */
export interface DeletionCandidate {
  readonly key: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  readonly metadata: ObjectMeta;
  /** One of trueup's own records, which owns nothing, so the guards need not search for its dependents. */
  readonly isBookkeeping?: true;
  /** It is deleted with the propagation policy `Orphan`, so that what it owns stays. */
  readonly orphans?: boolean | undefined;
}

export function candidateOf(resource: Resource, { metadata }: Pick<KubeObject, 'metadata'>): DeletionCandidate {
  const ref = refTo(resource, metadata);
  return { key: refKey(ref), ref, resource, metadata };
}

/** Why a guard leaves an object as it is. Only `DataLoss` can be overridden, by the policy's `allowDataLoss`. */
export interface SkipReason {
  readonly code: 'Protected' | 'NamespaceProtected' | 'Kept' | 'Shared' | 'DataLoss' | 'InUse';
  /** Reads after "since", such as "it may hold data". */
  readonly message: string;
  /** An outage hides what the object owns, so a later check may let it go. */
  readonly isOutage?: boolean;
}

/** Changes with an object's content, but not with its status where the kind has a generation to tell them apart. */
export function contentVersionOf(metadata: ObjectMeta | undefined): string {
  if (!metadata) return 'absent';
  const { uid, generation, resourceVersion, labels, annotations, finalizers } = metadata;
  const content = generation ? [generation, labels, annotations, finalizers] : resourceVersion;
  return hash('sha256', JSON.stringify([uid, content]), 'hex').slice(0, 16);
}

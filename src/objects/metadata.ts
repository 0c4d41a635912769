// Copies of an object with one part of its metadata changed.

import type { KubeObject } from './types.ts';

/** Makes `owner` the object's controller. */
export function withOwner(object: KubeObject, owner: KubeObject): KubeObject {
  const { name, uid = '' } = owner.metadata;
  const { apiVersion, kind } = owner;
  const reference = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
  const others = withoutOwner(object, owner).metadata.ownerReferences ?? [];
  return { ...object, metadata: { ...object.metadata, ownerReferences: [...others, reference] } };
}

export function withoutOwner(object: KubeObject, owner: KubeObject): KubeObject {
  const ownerReferences = object.metadata.ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid);
  return { ...object, metadata: { ...object.metadata, ownerReferences } };
}

export function withFinalizer(object: KubeObject, finalizer: string, isWanted: boolean): KubeObject {
  const others = object.metadata.finalizers?.filter((other) => other !== finalizer) ?? [];
  return { ...object, metadata: { ...object.metadata, finalizers: isWanted ? [...others, finalizer] : others } };
}

export function withAnnotations(object: KubeObject, added: Readonly<Record<string, string>>): KubeObject {
  return { ...object, metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...added } } };
}

/** For an informer: `managedFields` is often half of a small object. */
export function withoutManagedFields(object: KubeObject): KubeObject {
  return { ...object, metadata: { ...object.metadata, managedFields: undefined } };
}

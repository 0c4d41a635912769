// Parsing would be half of an unchanged apply, so the inventory remembers which objects each source document gave,
// by a hash of its text. This file resolves those objects without parsing the document.

import { hash } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import { VERSION } from '../../base/version.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import type { CachedDocument, DocumentLookup } from '../../objects/document-cache.ts';
import { parseRefKey } from '../../objects/identity.ts';
import type { Origin } from '../../objects/origin.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION } from '../../objects/well-known.ts';
import type { DesiredObject, PreparedObject } from '../model/desired-object.ts';
import type { Inventory } from '../model/inventory.ts';
import type { DocumentCache } from '../record/inventory.ts';
import type { ApplySetParent } from '../record/parent.ts';

/** Raised when a document that was cached could no longer be, as when an annotation gains a meaning. */
const EDITION = 2;

/** The hash is keyed, since a document may be a Secret, and has our version, since another may parse differently. */
export function documentLookupFor(digestKey: Buffer, known: DocumentCache | undefined): DocumentLookup {
  const salt = `${digestKey.toString('hex')} ${VERSION} ${EDITION} `;
  return (text, context = '') => {
    const id = hash('sha256', `${salt}${context}\0${text}`, 'base64url').slice(0, 22);
    return { id, isKnown: known?.has(id) ?? false };
  };
}

/** Parses its document the first time that anything asks for the object itself. */
class CachedObject implements DesiredObject {
  readonly served = true;

  readonly key: string;
  readonly kind: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  readonly digest: string;
  readonly file: string | undefined;
  readonly documentId: string;
  readonly component: string | undefined;
  readonly componentNeeds: string | undefined;
  provider: string | undefined;
  readonly #read: () => PreparedObject;

  constructor(
    known: Pick<DesiredObject, 'key' | 'kind' | 'ref' | 'resource' | 'digest'>,
    { id, annotations, file }: CachedDocument,
    read: () => PreparedObject,
  ) {
    ({ key: this.key, kind: this.kind, ref: this.ref, resource: this.resource, digest: this.digest } = known);
    this.file = file;
    this.documentId = id;
    this.component = annotations[COMPONENT_ANNOTATION];
    this.componentNeeds = annotations[COMPONENT_NEEDS_ANNOTATION];
    this.#read = read;
  }

  get object(): KubeObject {
    return this.#read().object;
  }

  get origin(): Origin | undefined {
    return this.#read().origin;
  }
}

export function isFromCache(item: DesiredObject): boolean {
  return item instanceof CachedObject;
}

/** Undefined if the document has to be parsed after all, because the cluster's kinds or the app's record have changed. */
export function resolveFromCache(
  cached: CachedDocument,
  parent: ApplySetParent | undefined,
  discovery: Discovery,
  read: (resources: readonly Resource[]) => PreparedObject[],
): DesiredObject[] | undefined {
  const resolved: DesiredObject[] = [];
  let objects: PreparedObject[] | undefined;
  const objectAt = (index: number): PreparedObject =>
    (objects ??= read(resolved.map(({ resource }) => resource)))[index] as PreparedObject;
  for (const { key, version } of parent?.documents.get(cached.id) ?? []) {
    const ref = parseRefKey(key);
    const kind = key.slice(0, key.indexOf('/'));
    const resource = discovery.versionsOf(kind).find((served) => served.version === version);
    const digest = parent?.inventory?.get(key)?.digest;
    if (!resource || !digest || resource.namespaced !== (ref.namespace !== '')) return undefined;
    const index = resolved.length;
    resolved.push(new CachedObject({ key, kind, ref, resource, digest }, cached, () => objectAt(index)));
  }
  return resolved.length > 0 ? resolved : undefined;
}

interface RecordedPlan {
  readonly steps: ReadonlyMap<string, { desired: DesiredObject }>;
  readonly unselected: ReadonlyMap<string, unknown>;
  readonly parent: ApplySetParent | undefined;
}

/** The documents to cache: those whose objects are all in the inventory with their current digests. */
export function documentCacheOf({ steps, unselected, parent }: RecordedPlan, inventory: Inventory): DocumentCache {
  const desired = [...steps.values()].map((step) => step.desired);
  const isRecorded = ({ key, digest, dependsOn, isUncacheable }: DesiredObject): boolean =>
    inventory.get(key)?.digest === digest && !dependsOn && !isUncacheable;
  const fragments = [...groupBy(desired, ({ documentId }) => documentId)].flatMap(([id, items]) =>
    id !== undefined && items.every(isRecorded)
      ? [[id, items.map(({ key, resource }) => ({ key, version: resource.version }))] as const]
      : [],
  );
  const untouched =
    unselected.size > 0
      ? [...(parent?.documents ?? [])].filter(([, items]) => items.every(({ key }) => unselected.has(key)))
      : [];
  return new Map([...untouched, ...fragments]);
}

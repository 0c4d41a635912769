// The engine's side of objects/fragments.ts: declaring the objects of a known document without reading it.

import { hash } from 'node:crypto';
import { groupBy } from '../../base/collections.ts';
import { VERSION } from '../../base/version.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import type { Recognise, Unread } from '../../objects/fragments.ts';
import { parseRefKey } from '../../objects/identity.ts';
import { COMPONENT_ANNOTATION, COMPONENT_NEEDS_ANNOTATION } from '../../objects/marks.ts';
import type { Origin } from '../../objects/origin.ts';
import type { KubeObject, ObjectRef } from '../../objects/types.ts';
import type { Fragments, Inventory } from '../record/inventory.ts';
import type { Parent } from '../record/parent.ts';
import type { Declared, Prepared } from './declared.ts';

/** Keyed, since a document may be a Secret. Another release might read the same text differently. */
export function recogniser(digestKey: Buffer, known: Fragments | undefined): Recognise {
  const salt = `${digestKey.toString('hex')} ${VERSION} `;
  return (text, context = '') => {
    const id = hash('sha256', `${salt}${context}\0${text}`, 'base64url').slice(0, 22);
    return { id, isKnown: known?.has(id) ?? false };
  };
}

/** Reads its document the first time that anything asks for the object itself. */
class Recalled implements Declared {
  readonly served = true;
  readonly dependsOn = undefined;
  readonly key: string;
  readonly kind: string;
  readonly ref: ObjectRef;
  readonly resource: Resource;
  readonly digest: string;
  readonly fragment: string;
  readonly component: string | undefined;
  readonly componentNeeds: string | undefined;
  provider: string | undefined;
  readonly #read: () => Prepared;

  constructor(
    known: Pick<Declared, 'key' | 'kind' | 'ref' | 'resource' | 'digest'>,
    { id, annotations }: Unread,
    read: () => Prepared,
  ) {
    ({ key: this.key, kind: this.kind, ref: this.ref, resource: this.resource, digest: this.digest } = known);
    this.fragment = id;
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

export function isRecalled(item: Declared): boolean {
  return item instanceof Recalled;
}

/** Undefined if the document has to be read after all, because the cluster's kinds or the app's record have changed. */
export function recall(
  unread: Unread,
  parent: Parent | undefined,
  discovery: Discovery,
  read: (resources: readonly Resource[]) => Prepared[],
): Declared[] | undefined {
  const recalled: Declared[] = [];
  let objects: Prepared[] | undefined;
  const objectAt = (index: number): Prepared =>
    (objects ??= read(recalled.map(({ resource }) => resource)))[index] as Prepared;
  for (const { key, version } of parent?.fragments.get(unread.id) ?? []) {
    const ref = parseRefKey(key);
    const kind = key.slice(0, key.indexOf('/'));
    const resource = discovery.versionsOf(kind).find((served) => served.version === version);
    const digest = parent?.inventory?.get(key)?.digest;
    if (!resource || !digest || resource.namespaced !== (ref.namespace !== '')) return undefined;
    const index = recalled.length;
    recalled.push(new Recalled({ key, kind, ref, resource, digest }, unread, () => objectAt(index)));
  }
  return recalled.length > 0 ? recalled : undefined;
}

interface Recording {
  readonly steps: ReadonlyMap<string, { declared: Declared }>;
  readonly others: ReadonlyMap<string, unknown>;
  readonly parent: Parent | undefined;
}

/** The documents worth remembering: those whose every object stands in the inventory as it is declared. */
export function fragmentsOf({ steps, others, parent }: Recording, inventory: Inventory): Fragments {
  const declared = [...steps.values()].map((step) => step.declared);
  const isRecorded = ({ key, digest, dependsOn, isDerived }: Declared): boolean =>
    inventory.get(key)?.digest === digest && !dependsOn && !isDerived;
  const fragments = [...groupBy(declared, ({ fragment }) => fragment)].flatMap(([id, items]) =>
    id !== undefined && items.every(isRecorded)
      ? [[id, items.map(({ key, resource }) => ({ key, version: resource.version }))] as const]
      : [],
  );
  const untouched =
    others.size > 0
      ? [...(parent?.fragments ?? [])].filter(([, items]) => items.every(({ key }) => others.has(key)))
      : [];
  return new Map([...untouched, ...fragments]);
}

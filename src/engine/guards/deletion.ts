// Decides whether an object may be deleted, from its own marks and from everything that would go with it.

import { getOrSet, groupBy, listSome, sortedUnique } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { ApiError, rejectionOf } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import {
  API_SERVICE,
  controllerOf,
  CRD,
  isContainer,
  keyFor,
  kindKey,
  kindKeyOf,
  refOf,
} from '../../objects/identity.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import { PART_OF_LABEL, PROTECT_ANNOTATION } from '../../objects/well-known.ts';
import type { DeletionCandidate, LiveObject, SkipReason } from '../model/live-object.ts';
import type { Policy } from '../model/policy.ts';
import { dependentsOf, type Dependent, type Dependents, type DependentsSource } from './dependents.ts';
import { isMarkedKeep, keepMarkOf } from './keep.ts';
import { crdNameOf, DependentsCache, indexByOwner, type ObjectIndex } from './object-index.ts';
import type { Owner } from './ownership.ts';
import type { Protection } from './protection.ts';

export interface StayingObject extends Pick<DeletionCandidate, 'resource' | 'ref'> {
  /** As it is desired. Its keep mark counts too, when the live object is about to be replaced by it. */
  readonly object?: KubeObject;
}

export interface DeletionGuardOptions {
  readonly policy: Pick<Policy, 'allowDataLoss'>;
  readonly owner?: Owner | undefined;
  /** The objects that are still wanted, by key. No deletion may take one of them along. */
  readonly staying?: ReadonlyMap<string, StayingObject> | undefined;
  /** Live objects that the caller has listed already, with rights that may not reach across the cluster. */
  readonly known?: ReadonlyMap<string, LiveObject> | undefined;
  /** If the caller has just read it. Otherwise the guard reads it whenever it lists. */
  readonly discovery?: Discovery | undefined;
  /** A service's reconciles share lists, but none uses a list that started before the reconcile was queued. */
  readonly dependents?: { readonly cache: DependentsCache; readonly queuedAt: number } | undefined;
}

const HOLDS_DATA = ['PersistentVolumeClaim', 'PersistentVolume'];
/** Their controllers copy the owner's marks to them, even one that has since been taken off, or that ours overrules. */
const COPIES_MARKS = ['ReplicaSet.apps', 'ControllerRevision.apps', 'EndpointSlice.discovery.k8s.io'];

const kept = (message: string): SkipReason => ({ code: 'Kept', message });
const dataLoss = (message: string): SkipReason => ({ code: 'DataLoss', message });

type ReasonFor = (candidate: DeletionCandidate) => Promise<SkipReason | undefined>;

/** One call of `check`. */
interface Batch {
  readonly source: DependentsSource;
  /** Whether the object with this key or UID is deleted by this batch, or was by an earlier one. */
  readonly isGoing: (keyOrUid: string | undefined) => boolean;
  /** By UID, since thousands of objects may name one owner that has to be read. */
  readonly owners: Map<string, ReturnType<typeof ownerOf>>;
}

export class DeletionGuard {
  readonly #client: Client;
  readonly #protection: Protection;
  readonly #options: DeletionGuardOptions;
  readonly #cache: DependentsCache;
  readonly #deleted = new Set<string | undefined>();
  #knownByOwner: DependentsSource['knownByOwner'] | undefined;
  readonly #stayingByContainer = new Map<string, Map<string, StayingObject[]>>();

  constructor(client: Client, protection: Protection, options: DeletionGuardOptions) {
    this.#client = client;
    this.#protection = protection;
    this.#options = options;
    this.#cache = options.dependents?.cache ?? new DependentsCache();
  }

  /** A list may still show an object that has just been deleted, and that is no reason to keep its Namespace. */
  noteDeleted({ key, metadata }: DeletionCandidate): void {
    this.#deleted.add(metadata.uid);
    // A replaced object comes back under the same key.
    if (!this.#options.staying?.has(key)) this.#deleted.add(key);
  }

  /** Why each candidate must be kept, by key. The others may all be deleted. */
  async check(candidates: readonly DeletionCandidate[]): Promise<Map<string, SkipReason>> {
    const reasons = new Map<string, SkipReason>();
    if (candidates.length === 0) return reasons;
    const going = new Set(candidates.flatMap(({ key, metadata }) => [key, metadata.uid]));
    const isGoing = (id: string | undefined): boolean => going.has(id) || this.#deleted.has(id);
    const batch = { source: this.#source(), isGoing, owners: new Map() };
    const decide = async (isDue: (kind: string) => boolean, reasonFor: ReasonFor): Promise<void> => {
      const due = candidates.filter(({ key, ref }) => !reasons.has(key) && isDue(kindKey(ref)));
      const found = await Promise.all(due.map(reasonFor));
      for (const [index, { key, metadata }] of due.entries()) {
        const reason = found[index];
        if (!reason) continue;
        reasons.set(key, reason);
        going.delete(key);
        going.delete(metadata.uid);
      }
    };
    const dependentsReason: ReasonFor = (candidate) => this.#dependentsReason(candidate, batch);
    await decide(() => true, this.ownReason.bind(this));
    // Containers come last, since they must stay for whatever stays inside them.
    await decide((kind) => !isContainer(kind), dependentsReason);
    await decide(isContainer, dependentsReason);
    return reasons;
  }

  /** Everything that deleting the candidate would take along. */
  dependentsOf(candidate: DeletionCandidate): Promise<Dependents> {
    return dependentsOf(this.#source(), candidate);
  }

  #source(): DependentsSource {
    const client = this.#client;
    const discovery = async (): Promise<Discovery> => this.#options.discovery ?? discover(client);
    const since = (notBefore: number): DependentsSource['indexFor'] => {
      // One walk sees one state of each namespace, however long it takes.
      const indexes = new Map<string, Promise<ObjectIndex>>();
      return (namespace) =>
        getOrSet(indexes, namespace, () => this.#cache.indexFor(client, namespace, { notBefore, discovery }));
    };
    return {
      client,
      indexFor: since(this.#options.dependents?.queuedAt ?? -Infinity),
      freshIndexFor: since(client.clock.now()),
      knownByOwner: (this.#knownByOwner ??= indexByOwner(this.#options.known?.values() ?? [])),
    };
  }

  /** Why the object must be kept, whatever it owns or holds. */
  async ownReason({ key, ref, metadata }: DeletionCandidate): Promise<SkipReason | undefined> {
    const { policy, owner, staying } = this.#options;
    const protectedBy = await this.#protection.reasonFor(ref, metadata);
    if (protectedBy) return protectedBy;
    const replacement = staying?.get(key)?.object;
    const mark = keepMarkOf(metadata) ?? (replacement && keepMarkOf(replacement.metadata));
    if (mark) return kept(`it is ${mark}`);
    const kind = kindKey(ref);
    if (HOLDS_DATA.includes(kind) && !policy.allowDataLoss) return dataLoss('it may hold data');
    if (!isContainer(kind) || !staying?.size) return undefined;

    const containerOf = (other: StayingObject): string =>
      kind === CRD ? crdNameOf(other.resource) : other.ref.namespace;
    const inside = getOrSet(this.#stayingByContainer, kind, () => groupBy(staying.values(), containerOf)).get(ref.name);
    if (inside) {
      const names = listSome(inside.map((other) => describeRef(other.ref)));
      return kept(inside.some((other) => 'object' in other) ? `the app still declares ${names}` : `it holds ${names}`);
    }
    return kind !== CRD && ref.name === owner?.namespace ? kept("it holds the app's parent Secret") : undefined;
  }

  async #dependentsReason(candidate: DeletionCandidate, batch: Batch): Promise<SkipReason | undefined> {
    const { policy, staying } = this.#options;
    if (candidate.isBookkeeping || candidate.orphans) return undefined;
    const { objects, blindSpots } = await dependentsOf(batch.source, candidate);
    const isRootContainer = isContainer(kindKey(candidate.ref));
    const describe = (some: readonly Dependent[], suffix = ''): string =>
      isRootContainer && some.every(({ via }) => via === 'container')
        ? `it holds ${namesOf(some)}${suffix}`
        : `${namesOf(some)} would be deleted with it`;

    const marked = objects.filter(
      ({ resource, object }) => !(COPIES_MARKS.includes(kindKey(resource)) && controllerOf(object.metadata)),
    );
    const toKeep = marked.filter(({ object }) => isMarkedKeep(object.metadata));
    if (toKeep[0]) return kept(describe(toKeep, `, ${keepMarkOf(toKeep[0].object.metadata)}`));
    const protections = await Promise.all(
      marked.map(({ object }) => this.#protection.reasonFor(refOf(object), object.metadata)),
    );
    const toProtect = marked.filter((_, index) => protections[index]);
    if (toProtect.length > 0) return kept(describe(toProtect, `, under ${PROTECT_ANNOTATION}`));
    const wanted = objects.filter(({ key }) => staying?.has(key) && !batch.isGoing(key));
    if (wanted.length > 0) return kept(describe(wanted));
    if (policy.allowDataLoss) return undefined;

    const data = objects.filter(({ via, object }) => via === 'owner' && isData(object));
    if (data.length > 0) return dataLoss(describe(data));
    const foreign: Dependent[] = [];
    for (const item of objects)
      if (item.via === 'container' && !(await this.#goesAnyway(item.object, batch, new Set()))) foreign.push(item);
    if (foreign.length > 0) return dataLoss(describe(foreign));
    // An API that this run removes will not be waited for when the Namespace goes.
    const unseen = blindSpots.filter(({ apiService = '' }) => !batch.isGoing(keyFor(API_SERVICE, '', apiService)));
    const outage = unseen.find(({ via }) => via === 'owner');
    if (outage) return { ...dataLoss(`what it owns cannot be listed (${outage.message})`), isOutage: true };
    return unseen[0] && dataLoss(`its contents cannot be listed (${unseen[0].message})`);
  }

  /** Whether nothing is lost with the object: it is deleted in any case, or was only made to serve what is. */
  async #goesAnyway(object: KubeObject, batch: Batch, path: ReadonlySet<string | undefined>): Promise<boolean> {
    const { uid, deletionTimestamp, ownerReferences = [] } = object.metadata;
    if (batch.isGoing(uid) || deletionTimestamp) return true;
    if (isMadeByKubernetes(object) || this.#options.owner?.isBookkeeping?.(object)) return true;
    if (ownerReferences.length === 0 || path.has(uid)) return false;
    for (const reference of ownerReferences) {
      if (batch.isGoing(reference.uid)) continue;
      const owner = await getOrSet(batch.owners, reference.uid, () => ownerOf(batch.source, object, reference));
      if (owner === 'unknown') return false;
      if (owner !== 'gone' && !(await this.#goesAnyway(owner, batch, new Set([...path, uid])))) return false;
    }
    return true;
  }
}

function namesOf(objects: readonly LiveObject[]): string {
  return listSome(sortedUnique(objects.map(({ object }) => describeRef(refOf(object)))), 5);
}

/** A claim that only a Pod owns is that Pod's scratch space. */
function isData(object: KubeObject): boolean {
  const kind = kindKeyOf(object);
  const isScratch = object.metadata.ownerReferences?.every((owner) => owner.kind === 'Pod');
  return (HOLDS_DATA.includes(kind) || isContainer(kind)) && !isScratch;
}

/** Every Namespace gets these. */
function isMadeByKubernetes(object: KubeObject): boolean {
  const { name, labels } = object.metadata;
  if (kindKeyOf(object) === 'ServiceAccount') return name === 'default' && !labels?.[PART_OF_LABEL];
  return kindKeyOf(object) === 'ConfigMap' && (name === 'kube-root-ca.crt' || name === 'openshift-service-ca.crt');
}

async function ownerOf(
  { client, freshIndexFor }: DependentsSource,
  { metadata: { namespace } }: KubeObject,
  reference: OwnerReference,
): Promise<KubeObject | 'gone' | 'unknown'> {
  const index = await freshIndexFor(namespace ?? '');
  const listed = index.byUid.get(reference.uid);
  if (listed) return listed.object;
  const [resource] = index.discovery.versionsOf(kindKeyOf(reference));
  if (!resource || (resource.namespaced && !namespace)) return 'unknown';
  const reading = client.get(resource, { namespace, name: reference.name }, { metadataOnly: true });
  const owner = await reading.catch(rejectionOf);
  if (owner instanceof ApiError) return 'unknown';
  return owner?.metadata.uid === reference.uid ? owner : 'gone';
}

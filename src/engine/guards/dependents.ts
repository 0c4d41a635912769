import { getOrSet, groupBy, listSome, sortedUnique } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { ApiError } from '../../kube/api-error.ts';
import type { Resource } from '../../kube/resource.ts';
import { API_SERVICE, CRD, kindKey, kindKeyOf, objectKey, refOf, splitApiVersion } from '../../objects/identity.ts';
import { DIGEST_ANNOTATION, KEEP_ANNOTATION, PART_OF_LABEL, PROTECT_ANNOTATION } from '../../objects/well-known.ts';
import { conditionOf } from '../../objects/readiness/readiness.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import { RECORD_OF_LABEL } from '../model/app.ts';
import { isMarkedKeep } from './ownership.ts';
import { final, overridable, type DeletionCandidate, type Guarding, type SkipReason } from './types.ts';

/** For more namespaces than these, one list across the cluster is cheaper. */
const MOST_LISTS = 3;

function namesOf(objects: readonly KubeObject[]): string {
  return listSome(sortedUnique(objects.map((object) => describeRef(refOf(object)))), 5);
}

/** What lies inside, or is owned by, the doomed objects. */
export class Contents {
  readonly #guarding: Guarding;
  readonly #candidates: readonly DeletionCandidate[];
  readonly #keyByUid: Map<string | undefined, string>;
  readonly #doomedKeys: Set<string>;
  readonly #kept: ReadonlyMap<string, SkipReason>;
  readonly #lists = new Map<string, Promise<Map<string, KubeObject[]> | ApiError>>();
  readonly #lineages = new Map<string, Promise<Map<string, KubeObject[]>>>();
  readonly #objects = new Map<string | undefined, Promise<KubeObject | 'gone' | 'unknown'>>();

  constructor(guarding: Guarding, candidates: readonly DeletionCandidate[], kept: ReadonlyMap<string, SkipReason>) {
    this.#guarding = guarding;
    this.#candidates = candidates;
    this.#keyByUid = new Map(candidates.map(({ key, metadata }) => [metadata.uid, key]));
    this.#doomedKeys = new Set(this.#keyByUid.values());
    this.#kept = kept;
  }

  /** The garbage collector deletes what an object owns: perhaps a claim, a Namespace, or a member that is to stay. */
  async ownedData({ ref, metadata }: DeletionCandidate): Promise<SkipReason | undefined> {
    const { allowDataLoss, desired, protection } = this.#guarding;
    const isMarked = (object: KubeObject): boolean =>
      isMarkedKeep(object.metadata) || protection.isProtectedItself(refOf(object), object.metadata);
    const ownedBy = async (objects: Promise<Map<string, KubeObject[]>>): Promise<KubeObject[]> =>
      (await objects).get(metadata.uid ?? '') ?? [];
    const stays = (key: string): boolean => this.#kept.has(key) || (desired.has(key) && !this.#doomedKeys.has(key));
    const members = (await ownedBy(this.#descendants('members', ''))).filter((member) => stays(objectKey(member)));
    const kinds = ref.namespace
      ? ['PersistentVolumeClaim']
      : ['PersistentVolumeClaim', 'PersistentVolume', 'Namespace', CRD];
    const data = (await Promise.all(kinds.map((kind) => ownedBy(this.#descendants(kind, ref.namespace))))).flat();
    const guarded = data.filter((object) => !object.metadata.deletionTimestamp && (!allowDataLoss || isMarked(object)));
    const owned = [...members, ...guarded];
    const isFinal = owned.some((object) => isMarked(object) || desired.has(objectKey(object)));
    return owned.length > 0 ? { reason: `${namesOf(owned)} would be deleted with it`, isFinal } : undefined;
  }

  async ofDefinition({ ref }: DeletionCandidate): Promise<SkipReason | undefined> {
    const resource = this.#guarding.discovery.kinds().find(({ plural, group }) => `${plural}.${group}` === ref.name);
    if (resource) return this.#reasonFrom([await this.#list(resource, '', true)], []);
    // A CRD that serves no version can still have stored objects; one that was never established cannot.
    const [definitions] = this.#guarding.discovery.versionsOf(CRD);
    const definition = definitions && (await this.#guarding.client.get(definitions, ref));
    const wasServed = definition && conditionOf(definition, 'Established')?.status === 'True';
    return this.#reasonFrom([], wasServed ? ['its kind is not served'] : []);
  }

  async ofNamespace({ ref }: DeletionCandidate): Promise<SkipReason | undefined> {
    const { discovery } = this.#guarding;
    const leaving = this.#candidates
      .filter((item) => kindKey(item.ref) === API_SERVICE && !this.#kept.has(item.key))
      .map((item) => item.ref.name);
    const staysRegistered = ({ group, version }: { group: string; version: string }): boolean =>
      !leaving.includes(`${version}.${group}`);
    const kinds = discovery.contentKinds();
    const isOneOfMany = this.#candidates.filter((item) => kindKey(item.ref) === 'Namespace').length > MOST_LISTS;
    const lists = await Promise.all(
      kinds.map(async (resource) => {
        const list = await this.#list(resource, ref.name, isOneOfMany);
        return list instanceof ApiError && !staysRegistered(resource) ? [] : list;
      }),
    );
    const down = discovery.unavailable.filter((apiVersion) => staysRegistered(splitApiVersion(apiVersion)));
    return this.#reasonFrom(
      lists,
      down.map((apiVersion) => `the API ${apiVersion} is unavailable`),
    );
  }

  async #reasonFrom(
    lists: readonly (KubeObject[] | ApiError)[],
    failures: readonly string[],
  ): Promise<SkipReason | undefined> {
    const objects = lists.flatMap((list) => (list instanceof ApiError ? [] : list));

    const standalone = objects.filter(
      ({ metadata }) => !metadata.deletionTimestamp && !metadata.ownerReferences?.length,
    );
    const marked = standalone.filter(({ metadata }) => isMarkedKeep(metadata));
    if (marked.length > 0) return final(`it holds ${namesOf(marked)}, annotated ${KEEP_ANNOTATION}`);
    const protections = await Promise.all(
      standalone.map((object) => this.#guarding.protection.reasonFor(refOf(object), object.metadata)),
    );
    const protectedObjects = standalone.filter((_, index) => protections[index]);
    if (protectedObjects.length > 0) return final(`it holds ${namesOf(protectedObjects)}, under ${PROTECT_ANNOTATION}`);
    if (this.#guarding.allowDataLoss) return undefined;
    const staying: KubeObject[] = [];
    for (const object of objects)
      if (!this.#isMadeForApp(object) && !(await this.#goesAnyway(object, new Set()))) staying.push(object);
    if (staying.length > 0) return overridable(`it holds ${namesOf(staying)}`);
    const [failure] = [...failures, ...lists.flatMap((list) => (list instanceof ApiError ? list.message : []))];
    return failure === undefined ? undefined : overridable(`its contents cannot be listed (${failure})`);
  }

  #isMadeForApp(object: KubeObject): boolean {
    const { id, parent, namespace } = this.#guarding.app;
    const { name, labels, annotations } = object.metadata;
    switch (kindKeyOf(object)) {
      case 'ServiceAccount':
        return name === 'default' && [undefined, id].includes(labels?.[PART_OF_LABEL]);
      case 'ConfigMap':
        return name === 'kube-root-ca.crt' || name === 'openshift-service-ca.crt';
      case 'Endpoints':
        // They have no owner reference, but copy their Service's labels.
        return labels?.[PART_OF_LABEL] === id && annotations?.[DIGEST_ANNOTATION] === undefined;
      case 'Secret':
      case 'Lease.coordination.k8s.io':
        return object.metadata.namespace === namespace && (name === parent || labels?.[RECORD_OF_LABEL] === id);
      default:
        return false;
    }
  }

  /** Whether this run deletes it, or the garbage collector will. */
  async #goesAnyway(object: KubeObject, visiting: Set<string | undefined>): Promise<boolean> {
    const { uid, deletionTimestamp, ownerReferences = [] } = object.metadata;
    const key = this.#keyByUid.get(uid);
    if (key !== undefined) return !this.#kept.has(key);
    if (deletionTimestamp) return true;
    if (ownerReferences.length === 0 || visiting.has(uid)) return false;
    for (const reference of ownerReferences) {
      const owner = await this.#owner(reference, object);
      const goes =
        typeof owner === 'string'
          ? owner === 'gone'
          : this.#isMadeForApp(owner) || (await this.#goesAnyway(owner, new Set([...visiting, uid])));
      if (!goes) return false;
    }
    return true;
  }

  /** The objects of a kind, or the app's members, by the UID of each of their owners and their owners' owners. */
  #descendants(kind: string, namespace: string): Promise<Map<string, KubeObject[]>> {
    return getOrSet(this.#lineages, `${kind}/${namespace}`, async () => {
      const [resource] = this.#guarding.discovery.versionsOf(kind);
      const members = kind === 'members' ? [...this.#guarding.found.values()].map(({ object }) => object) : [];
      const listed = resource ? await this.#list(resource, namespace, !namespace) : members;
      const byAncestor = new Map<string, KubeObject[]>();
      const owned = (listed instanceof ApiError ? [] : listed).filter(
        ({ metadata }) => metadata.ownerReferences?.length,
      );
      await Promise.all(
        owned.map(async (object) => {
          for (const uid of await this.#ancestors(object)) getOrSet(byAncestor, uid, () => []).push(object);
        }),
      );
      return byAncestor;
    });
  }

  /** What a Pod owns is scratch space, and does not count. */
  async #ancestors(object: KubeObject, found = new Set<string>()): Promise<Set<string>> {
    for (const reference of object.metadata.ownerReferences ?? []) {
      if (reference.kind === 'Pod' || found.has(reference.uid)) continue;
      found.add(reference.uid);
      const owner = await this.#owner(reference, object);
      if (typeof owner !== 'string') await this.#ancestors(owner, found);
    }
    return found;
  }

  #owner(reference: OwnerReference, { metadata }: KubeObject): Promise<KubeObject | 'gone' | 'unknown'> {
    return getOrSet(this.#objects, reference.uid, async () => {
      const [resource] = this.#guarding.discovery.versionsOf(kindKeyOf(reference));
      if (!resource || (resource.namespaced && !metadata.namespace)) return 'unknown';
      try {
        const owner = await this.#guarding.client.get(
          resource,
          { namespace: metadata.namespace, name: reference.name },
          { metadataOnly: true },
        );
        return owner?.metadata.uid === reference.uid ? owner : 'gone';
      } catch (error) {
        if (error instanceof ApiError) return 'unknown';
        throw error;
      }
    });
  }

  /** With no namespace, the objects in all of them. */
  async #list(resource: Resource, namespace: string, acrossCluster: boolean): Promise<KubeObject[] | ApiError> {
    const where = acrossCluster ? '' : namespace;
    const byNamespace = await getOrSet(this.#lists, `${kindKey(resource)}/${where}`, async () => {
      try {
        const { items } = await this.#guarding.client
          .with({ retryTimeout: 10_000 })
          .list(resource, { namespace: where, metadataOnly: true });
        for (const item of items) this.#objects.set(item.metadata.uid, Promise.resolve(item));
        return groupBy(items, ({ metadata }) => metadata.namespace ?? '');
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        return error.status === 404 ? new Map<string, KubeObject[]>() : error;
      }
    });
    if (byNamespace instanceof ApiError)
      return acrossCluster && namespace ? this.#list(resource, namespace, false) : byNamespace;
    return namespace ? (byNamespace.get(namespace) ?? []) : [...byNamespace.values()].flat();
  }
}

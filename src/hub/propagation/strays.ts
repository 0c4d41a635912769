// A stray is a copy of this hub's that no FederatedObject accounts for, as when its source was deleted while the member
// was not in the hub. Leaving promises to leave the copies, and somebody may rely on them, so they are only reported.

import { allOrProblems } from '../../base/async.ts';
import { listSome, plural, sortedUnique } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { isApplySetMember } from '../../engine/index.ts';
import { tolerate } from '../../kube/api-error.ts';
import { equal } from '../../objects/data/values.ts';
import { kindKey, objectKey, refKey, refOf } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { mayHaveCopyIn, templateRefOf } from '../api/federated-object.ts';
import { FEDERATED_OBJECT_ANNOTATION, type ClusterObject, type FederatedObject, type Strays } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { HubContext } from '../context.ts';

const MOST_NAMED = 20;

export class StrayFinder {
  /** As the Cluster's status should have them. Undefined until it is known whether there are any. */
  strays: Strays | undefined;
  readonly #hub: HubContext;
  readonly #cluster: ClusterObject;
  readonly #onChange: () => void;
  /** The kinds that each connection has searched. */
  readonly #searched = new WeakMap<ClusterClient, Set<string> | 'all'>();

  constructor(hub: HubContext, cluster: ClusterObject, onChange: () => void) {
    this.#hub = hub;
    this.#cluster = cluster;
    this.#onChange = onChange;
    this.strays = cluster.status?.strays;
  }

  /** Call this again whenever a copy or a FederatedObject has changed, or a kind has been listed. */
  async update(clusterClient: ClusterClient): Promise<void> {
    // A member that is known to have none is not searched again each time the hub starts.
    if (this.strays?.count === 0) this.#searched.set(clusterClient, 'all');
    try {
      await this.#search(clusterClient);
    } finally {
      this.#count(clusterClient);
    }
  }

  /** Starts an informer for every kind that has strays, since the hub may no longer propagate that kind at all. */
  async #search(clusterClient: ClusterClient): Promise<void> {
    const searched = this.#searched.get(clusterClient) ?? new Set<string>();
    if (searched === 'all') return;
    this.#searched.set(clusterClient, searched);
    const request = { labelSelector: this.#hub.identity.app.selector, metadataOnly: true };
    const kinds = (await clusterClient.kinds.discover()).deletableKinds();
    await allOrProblems(
      kinds.map(async (resource) => {
        if (searched.has(kindKey(resource))) return;
        // What the hub's role may not list, the hub has not written.
        const listed = await clusterClient.client.list(resource, request).catch(tolerate(403, 404, 405));
        if (listed?.items.some((object) => this.#isStray(object)))
          clusterClient.strayCache.informerFor(resource, request);
        searched.add(kindKey(resource));
      }),
    );
    this.#searched.set(clusterClient, 'all');
  }

  #count(clusterClient: ClusterClient): void {
    const informers = [...clusterClient.cache.informers(), ...clusterClient.strayCache.informers()];
    if (informers.some(({ hasSynced, error }) => !hasSynced && !error)) return;
    const found = informers.flatMap((informer) => informer.list().filter((object) => this.#isStray(object)));
    if (found.length === 0 && this.#searched.get(clusterClient) !== 'all') return;
    const names = sortedUnique(found.map((copy) => describeRef(refOf(copy))));
    const strays = { count: names.length, ...(names.length > 0 && { objects: names.slice(0, MOST_NAMED) }) };
    if (equal(strays, this.strays)) return;
    if (strays.count > (this.strays?.count ?? 0)) {
      const { events, runtime } = this.#hub;
      runtime.log.write('warn', 'stray copies', { cluster: this.#cluster.metadata.name, ...strays });
      const message = `It has ${plural(names.length, 'stray')} that the hub no longer manages: ${listSome(names)}`;
      events.record(this.#cluster, 'Warning', 'StrayCopies', message);
    }
    this.strays = strays;
    this.#onChange();
  }

  /** Kubernetes passes labels on to Endpoints, and an implicit Namespace has no FederatedObject. Neither counts. */
  #isCopy({ metadata }: KubeObject): boolean {
    const isAnnotated = metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION] !== undefined;
    return isAnnotated && !metadata.deletionTimestamp && isApplySetMember(metadata, this.#hub.identity.app, undefined);
  }

  #isStray(object: KubeObject): boolean {
    const key = object.metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION];
    const federated = key ? this.#hub.cache.getByKey<FederatedObject>(key) : undefined;
    const isAccountedFor =
      federated &&
      refKey(templateRefOf(federated)) === objectKey(object) &&
      mayHaveCopyIn(federated, this.#cluster.metadata.name);
    return !isAccountedFor && this.#isCopy(object);
  }
}

// One cluster, as one user sees it.

import { sortedUnique } from '../../base/collections.ts';
import { listParents, type App } from '../../engine/index.ts';
import { AccessReviews } from '../../kube/access-review.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Impersonation } from '../../kube/auth/impersonation.ts';
import type { Client } from '../../kube/client.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { ReadCache, type ChangeListener } from '../../kube/read-cache.ts';
import { NAMESPACES, SECRETS, type Resource } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import { Outage } from './outage.ts';

/** A page says that its cluster is down, and tries again. It does not wait as a run does. */
const READ_RETRY_TIMEOUT = 1500;

/** A cluster with the identity that its informers have, which all its users share. */
export class WatchedCluster {
  readonly cluster: Cluster;
  readonly cache: ReadCache;
  readonly own: ClusterView;
  readonly onChange: ChangeListener;

  constructor(cluster: Cluster, signal: AbortSignal, onChange: ChangeListener) {
    [this.cluster, this.onChange] = [cluster, onChange];
    this.cache = new ReadCache(cluster.client.with({ signal, retryTimeout: READ_RETRY_TIMEOUT }), onChange);
    this.own = new ClusterView(this, undefined, signal);
  }
}

export class ClusterView {
  /** Reads from the API server, and not from the cache. Every read that leads to a write must use this. */
  readonly direct: Cluster;
  readonly cached: Cluster;
  readonly rights: AccessReviews;
  readonly outage: Outage;
  readonly #watched: WatchedCluster;

  constructor(watched: WatchedCluster, impersonate: Impersonation | undefined, signal: AbortSignal) {
    this.#watched = watched;
    this.direct = watched.cluster.with({ impersonate, signal });
    const reading = this.direct.with({ retryTimeout: READ_RETRY_TIMEOUT });
    this.rights = new AccessReviews(reading.client);
    this.outage = new Outage(reading.client, () => watched.onChange([]));
    this.cached = reading.with({ cache: watched.cache.readsFor(reading.client, this.rights) });
  }

  /** Listing the parents starts their informer, which then announces each change of this one. */
  async parentOf({ namespace, parent: name }: App): Promise<KubeObject | undefined> {
    const { client } = this.cached;
    if (await this.rights.allowsListing(SECRETS, namespace)) await listParents(client, namespace);
    return client.get(SECRETS, { namespace, name });
  }

  /** Where the user may list a kind: everywhere, which is `[undefined]`, or in some namespaces. */
  async namespacesOf(
    resource: Resource,
    list = async (client: Client) => (await client.list(resource)).items,
  ): Promise<(string | undefined)[]> {
    if (await this.rights.allows({ verb: 'list', resource })) return [undefined];
    const { rights, cached } = this.#watched.own;
    const candidates = [this.direct.namespace];
    if (await rights.allows({ verb: 'list', resource })) {
      const objects = (await list(cached.client).catch(tolerate(403, 404))) ?? [];
      candidates.push(...objects.map(({ metadata }) => metadata.namespace ?? ''));
    } else if (await rights.allows({ verb: 'list', resource: NAMESPACES })) {
      const found = await cached.client.list(NAMESPACES, { metadataOnly: true }).catch(tolerate(403));
      candidates.push(...(found?.items ?? []).map(({ metadata }) => metadata.name));
    }
    const allowed = sortedUnique(candidates).map(async (namespace) =>
      (await this.rights.allows({ verb: 'list', resource, namespace })) ? [namespace] : [],
    );
    return (await Promise.all(allowed)).flat();
  }
}

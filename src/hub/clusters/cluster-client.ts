// A connection to a member cluster, with informers on the hub's copies there. New credentials get a new one.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { applySetOwner, DependentsCache, ResourceManager, type App, type Owner } from '../../engine/index.ts';
import type { RestConfig } from '../../kube/auth/kubeconfig.ts';
import type { Client } from '../../kube/client.ts';
import { Cluster } from '../../kube/cluster.ts';
import { InformerCache } from '../../kube/informer-cache.ts';
import { kindResolver, type KindResolver } from '../../kube/kind-resolver.ts';
import { NAMESPACES, type Resource } from '../../kube/resource.ts';
import { isNewVersion, type EventHandler, type SharedInformer } from '../../kube/shared-informer.ts';
import { isMap } from '../../objects/data/values.ts';
import { isOurEntry } from '../../objects/fields.ts';
import { kindKey } from '../../objects/identity.ts';
import { joinPatches } from '../../objects/merging/merge-patch.ts';
import type { KubeObject } from '../../objects/types.ts';
import { FEDERATED_OBJECT_ANNOTATION, MANAGED_LABEL, SOURCE_GENERATION_ANNOTATION } from '../api/types.ts';
import type { HubContext } from '../context.ts';
import type { HubIdentity } from '../identity.ts';
import { hashesOfCopy } from '../propagation/proof.ts';

export interface ClusterClientHandler {
  readonly onCopyChange: (copy: KubeObject) => void;
  /** The copies of a kind have been listed, or cannot be. */
  readonly onKindChange: (kind: string) => void;
}

/** Short, since the member's work queue retries what fails, and a probe decides whether the member is up. */
const REQUEST_LIMITS = { retryTimeout: 2000, stallLimit: 10_000 };

export class ClusterClient {
  readonly client: Client;
  readonly identity: HubIdentity;
  readonly server: string;
  readonly kinds: KindResolver;
  /** Outside the process's health checks: a member that is down is no reason to restart the hub. */
  readonly cache: InformerCache;
  /** The metadata of kinds that have strays. It is apart from `cache`, whose informers are in a template's version. */
  readonly strayCache: InformerCache;
  readonly #stop: AbortController;
  readonly #dependents = new DependentsCache();
  readonly #trim = (copy: KubeObject): KubeObject => trimCopy(copy, this.identity.digestKey);
  #namespaces: SharedInformer | undefined;

  constructor(hub: HubContext, config: RestConfig, handler: ClusterClientHandler) {
    const cluster = new Cluster(config, hub.settings.env, hub.client.clock, hub.client.timings);
    this.#stop = childController(hub.signal);
    onAbort(this.#stop.signal, () => cluster.close());
    // A hub that has lost its Lease must not write to a member either.
    const { beforeWrite } = hub.client.policy;
    this.client = cluster.client.with({ ...REQUEST_LIMITS, beforeWrite, signal: this.#stop.signal });
    this.identity = hub.identity;
    this.server = cluster.server;
    this.kinds = kindResolver(this.client);
    const events: EventHandler = {
      onChange: (copy, old) => isNewVersion(copy, old) && handler.onCopyChange((copy ?? old) as KubeObject),
      onSync: ({ resource }) => handler.onKindChange(kindKey(resource)),
      onError: (_, { resource, hasSynced }) => hasSynced || handler.onKindChange(kindKey(resource)),
    };
    this.cache = new InformerCache(this.client, events);
    this.strayCache = new InformerCache(this.client, events);
  }

  /** Every Namespace of the member, and not only the hub's. */
  get namespaces(): SharedInformer {
    return (this.#namespaces ??= this.cache.informerFor(NAMESPACES, { transform: this.#trim }));
  }

  /** The informer on the copies of a kind. It stays with its version for as long as the member serves that. */
  copiesOf(resource: Resource): SharedInformer {
    if (kindKey(resource) === NAMESPACES.kind) return this.namespaces;
    const [known] = this.cache.informers({ group: resource.group, kind: resource.kind });
    if (known && (known.isServed || known.resource.version === resource.version)) return known;
    if (known) this.cache.release(known);
    const labelSelector = this.identity.app.selector;
    return this.cache.informerFor(resource, { labelSelector, transform: this.#trim });
  }

  /** For one reconcile of an object in this namespace. Deletions that were queued together share the guard's lists. */
  managerFor(namespace: string, queuedAt = this.client.clock.now()): ResourceManager {
    const known = this.namespaces.get({ name: namespace });
    return new ResourceManager(this.client, {
      policy: { allowDataLoss: false },
      owner: hubOwner(this.identity.app),
      dependents: { cache: this.#dependents, queuedAt },
      namespaces: known && [known.metadata],
    });
  }

  /** Ends every informer's backoff, for when the member is back. */
  retryWatches(): void {
    for (const informer of new Set([this.namespaces, ...this.cache.informers(), ...this.strayCache.informers()]))
      informer.retryNow();
  }

  close(): void {
    this.#stop.abort();
  }
}

/** Owns copies as an app owns its objects. Releasing a copy also removes the hub's own label and annotations. */
function hubOwner(app: App): Owner {
  const owner = applySetOwner(app);
  const unmark = {
    labels: { [MANAGED_LABEL]: null },
    annotations: { [FEDERATED_OBJECT_ANNOTATION]: null, [SOURCE_GENERATION_ANNOTATION]: null },
  };
  const releasePatch: Owner['releasePatch'] = (metadata) => joinPatches({ ...owner.releasePatch?.(metadata) }, unmark);
  // A copy inherits the marks that are meant for whoever applies its source.
  return { ...owner, releasePatch, protectingMarkOf: undefined };
}

/** Keeps only the parts of a copy that drift detection and readiness look at. */
function trimCopy(copy: KubeObject, digestKey: Buffer): KubeObject {
  const { apiVersion, kind, metadata, spec, status } = copy;
  const { annotations = {}, managedFields } = metadata;
  const ours = Object.entries(annotations).filter(([name]) => name.startsWith('trueup.dev/'));
  const outline =
    isMap(spec) &&
    Object.entries(spec).filter(
      ([name, value]) => typeof value !== 'object' || ['strategy', 'updateStrategy', 'parentRefs'].includes(name),
    );
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, annotations: Object.fromEntries(ours), managedFields: managedFields?.filter(isOurEntry) },
    hashes: hashesOfCopy(copy, digestKey),
    ...(outline && { spec: Object.fromEntries(outline) }),
    ...(status !== undefined && { status }),
  };
}

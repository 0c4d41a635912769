// One connection to a member, with watches on the hub's copies there. It lasts as long as its credentials.

import { childController } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';
import type { ObjectRef } from '../../base/errors.ts';
import type { App } from '../../engine/model/app.ts';
import type { RestConfig } from '../../kube/auth/kubeconfig.ts';
import type { Client } from '../../kube/client.ts';
import { Cluster } from '../../kube/cluster.ts';
import { Informer } from '../../kube/informer.ts';
import { kindResolver, type KindResolver } from '../../kube/kind-resolver.ts';
import { NAMESPACES, type Resource } from '../../kube/resource.ts';
import { isMap } from '../../objects/data/values.ts';
import { isOurEntry } from '../../objects/fields.ts';
import { joinApiVersion, kindKey } from '../../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { Destination } from '../propagation/copies.ts';
import type { HubContext } from '../context.ts';

export interface ClusterClientHandler {
  readonly onCopyChange: (copy: KubeObject) => void;
  /** The copies of a kind have been listed, or cannot be. */
  readonly kindChanged: (kind: string) => void;
}

/** A member's queue repeats what fails, and its health has a probe, so a request need not try for long. */
const REQUEST = { patience: 2000, stallLimit: 10_000 };

export class ClusterClient implements Destination {
  readonly client: Client;
  readonly app: App;
  readonly server: string;
  readonly kinds: KindResolver;
  readonly discover: Destination['discover'];
  readonly #stop: AbortController;
  readonly #handler: ClusterClientHandler;
  readonly #informers = new Map<string, Informer>();
  #namespaces: Informer | undefined;

  constructor(
    { client: hub, signal, identity, settings }: HubContext,
    target: RestConfig,
    handler: ClusterClientHandler,
  ) {
    const cluster = new Cluster(target, settings.env, hub.clock, hub.timings);
    this.#stop = childController(signal);
    onAbort(this.#stop.signal, () => cluster.close());
    // A hub that has lost its Lease must not write to a member either.
    const { beforeWrite } = hub.policy;
    this.client = cluster.client.with({ ...REQUEST, beforeWrite, signal: this.#stop.signal });
    this.app = identity.app;
    this.server = cluster.server;
    this.kinds = kindResolver(this.client);
    this.discover = this.kinds.discover;
    this.#handler = handler;
  }

  readonly namespaceOf = (name: string): ObjectMeta | undefined => this.namespaces.get({ name })?.metadata;

  /** All of them, and not only the hub's. */
  get namespaces(): Informer {
    return (this.#namespaces ??= this.#watch(NAMESPACES, { metadataOnly: true, transform: trimCopy }));
  }

  /** These do not count towards the process's health: a member that is down is no reason to restart the hub. */
  copiesOf(resource: Resource): Informer {
    if (kindKey(resource) === NAMESPACES.kind) return this.namespaces;
    const known = this.#informers.get(kindKey(resource));
    if (known && !known.isServed && joinApiVersion(known.resource) !== joinApiVersion(resource)) {
      known.stop();
      this.#informers.delete(kindKey(resource));
    }
    const options = { labelSelector: this.app.selector, metadataOnly: !resource.hasStatus, transform: trimCopy };
    return getOrSet(this.#informers, kindKey(resource), () => this.#watch(resource, options));
  }

  copyAt(ref: ObjectRef): KubeObject | undefined {
    return this.#informers.get(kindKey(ref))?.get(ref);
  }

  retryWatches(): void {
    for (const informer of [...this.#informers.values(), this.namespaces]) informer.nudge();
  }

  close(): void {
    this.#stop.abort();
  }

  #watch(resource: Resource, options: Informer['options']): Informer {
    const informer = new Informer(this.client, resource, options);
    const tell = (): void => this.#handler.kindChanged(kindKey(resource));
    informer.subscribe({
      changed: (now, before) => informer.hasSynced && this.#handler.onCopyChange((now ?? before) as KubeObject),
      listed: tell,
      failed: () => informer.hasSynced || tell(),
    });
    return informer;
  }
}

/** What tells of drift, and of readiness. */
function trimCopy({ apiVersion, kind, metadata, spec, status }: KubeObject): KubeObject {
  const { annotations = {}, managedFields } = metadata;
  const marks = Object.entries(annotations).filter(([name]) => name.startsWith('trueup.dev/'));
  const outline =
    isMap(spec) &&
    Object.entries(spec).filter(([name, value]) => typeof value !== 'object' || name === 'updateStrategy');
  return {
    apiVersion,
    kind,
    metadata: { ...metadata, annotations: Object.fromEntries(marks), managedFields: managedFields?.filter(isOurEntry) },
    ...(outline && { spec: Object.fromEntries(outline), status }),
    ...(!outline && status !== undefined && { status }),
  };
}

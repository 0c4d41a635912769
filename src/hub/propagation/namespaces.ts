// An implicit Namespace has no FederatedObject. The hub creates it in a member only because copies need it, with the
// labels of its own Namespace, which decide such things as Pod Security and which network policies apply.

import { listSome } from '../../base/collections.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { AlreadyOwnedError, candidateOf, isApplySetMember, type App } from '../../engine/index.ts';
import { ConnectionError } from '../../kube/api-error.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { objectKey, refKey, refOf } from '../../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF, type Log, type WorkQueue } from '../../runtime/index.ts';
import { federatedKeyFor, hasCopyInside, mayHaveCopyIn, templateRefOf } from '../api/federated-object.ts';
import { FEDERATED_OBJECT_ANNOTATION, type FederatedObject } from '../api/types.ts';
import type { ClusterClient } from '../clusters/cluster-client.ts';
import type { MemberCluster } from '../clusters/member-cluster.ts';
import type { HubContext } from '../context.ts';
import { applyCopy } from './apply-copy.ts';
import type { PropagationController } from './controller.ts';
import { toCopy, type Copy } from './render.ts';

/** An implicit Namespace outlives its last copy by this long, since a deleted copy is often created again. */
const CLEANUP_DELAY = 2000;
/** The labels that each cluster sets for itself, or that say which of the hub's apps has the Namespace. */
const LOCAL_LABEL = /^(kubernetes\.io\/metadata\.name$|applyset\.kubernetes\.io\/|trueup\.dev\/)/;

const namespaceWith = (metadata: ObjectMeta) => ({ apiVersion: 'v1', kind: 'Namespace', metadata });

function isImplicit(app: App, { metadata }: KubeObject): boolean {
  return isApplySetMember(metadata, app, undefined) && !metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION];
}

function labelsOf(source: KubeObject | undefined): [string, string][] {
  return Object.entries(source?.metadata.labels ?? {}).filter(([key]) => !LOCAL_LABEL.test(key));
}

function copyFor({ identity }: HubContext, name: string, source: KubeObject | undefined): Copy {
  return toCopy(namespaceWith({ name, labels: Object.fromEntries(labelsOf(source)) }), identity.digestKey);
}

export async function ensureImplicitNamespace(
  hub: HubContext,
  clusterClient: ClusterClient,
  name: string,
): Promise<void> {
  const known = clusterClient.namespaces.get({ name });
  if (known?.metadata.deletionTimestamp)
    throw new TrueupError({ code: 'Conflict', message: `the namespace ${name} is being deleted` });
  if (known) return;
  // No Pod may start before the labels are there, so a Namespace that the cache has yet to see is read.
  const source = hub.cache.get(NAMESPACES, { name }) ?? (await hub.client.get(NAMESPACES, { name }));
  try {
    const options = { adopts: false, isLikelyNew: true };
    const applied = await applyCopy(clusterClient, NAMESPACES, copyFor(hub, name, source), options);
    if ('stored' in applied) clusterClient.namespaces.assume(applied.stored);
  } catch (error) {
    // Somebody else has just created it, which serves as well.
    if (!(error instanceof AlreadyOwnedError)) throw error;
  }
}

/** Keeps the labels of one member's implicit Namespaces up to date, and deletes those that are no longer needed. */
export class NamespaceWorker {
  /** Both are of the names of Namespaces. */
  readonly labels: WorkQueue;
  readonly cleanups: WorkQueue;
  readonly #hub: HubContext;
  readonly #member: MemberCluster;
  readonly #controller: PropagationController;
  readonly #log: Log;
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  /** By Namespace: what has been said about its labels, so that it is said once. */
  readonly #reported = new Map<string, string>();

  constructor(
    hub: HubContext,
    member: MemberCluster,
    controller: PropagationController,
    newQueue: (name: string, handle: (key: string) => Promise<void>) => WorkQueue,
  ) {
    this.#hub = hub;
    this.#member = member;
    this.#controller = controller;
    this.#log = hub.runtime.log.with({ cluster: member.name });
    this.labels = newQueue('namespace-labels', (name) => this.#reconcileLabels(name));
    this.cleanups = newQueue('namespaces', (name) => this.#cleanUp(name));
  }

  enqueueAll(): void {
    for (const live of this.#member.readyClient?.namespaces.list() ?? []) {
      this.labels.add(live.metadata.name, 'resync');
      if (isImplicit(this.#hub.identity.app, live)) this.cleanUpLater(live.metadata.name);
    }
  }

  cleanUpLater(name: string): void {
    this.cleanups.addAfter(name, CLEANUP_DELAY);
  }

  async #reconcileLabels(name: string): Promise<void> {
    const [{ cache, identity, client }, { readyClient: clusterClient }] = [this.#hub, this.#member];
    const [source, live] = [cache.get(NAMESPACES, { name }), clusterClient?.namespaces.get({ name })];
    // A Namespace that a policy selects is a copy like any other.
    const federated = source && cache.getByKey<FederatedObject>(federatedKeyFor(refOf(source)));
    const isExplicit =
      live?.metadata.annotations?.[FEDERATED_OBJECT_ANNOTATION] ??
      (federated && mayHaveCopyIn(federated, this.#member.name));
    if (!clusterClient || !source || !live || live.metadata.deletionTimestamp || isExplicit)
      return void this.#reported.delete(name);

    const lacking = labelsOf(source).filter(([key, value]) => live.metadata.labels?.[key] !== value);
    const labels = lacking.map(([key, value]) => `${key}=${value}`);
    const copy = isImplicit(identity.app, live) ? copyFor(this.#hub, name, source) : undefined;
    const hasChanged = copy && live.metadata.annotations?.[DIGEST_ANNOTATION] !== copy.digest;
    if (!hasChanged && labels.length === 0) return void this.#reported.delete(name);
    if (!copy) return this.#report(source, `it lacks ${listSome(labels)}, and the hub did not create it`);

    const wait = hasChanged ? 0 : this.#conflictBackoff.waitFor(name, client.clock.now());
    if (wait > 0) return this.labels.addAfter(name, wait);
    const options = { adopts: false, isLikelyNew: false };
    const applied = await applyCopy(clusterClient, NAMESPACES, copy, options).catch((error: unknown) => {
      if (!(error instanceof ConnectionError)) this.#report(source, messageOf(error));
      throw error;
    });
    if ('protectedBy' in applied) return this.#report(source, applied.protectedBy.message);
    if (!hasChanged) this.#conflictBackoff.repaired(name, labels, client.clock.now());
    clusterClient.namespaces.assume(applied.stored);
    if (applied.change)
      this.#log.write('info', hasChanged ? 'applied' : 'drift repaired', { object: `Namespace ${name}` });
  }

  #report(source: KubeObject, cause: string): void {
    const { name } = source.metadata;
    if (this.#reported.get(name) === cause || !this.#isNeeded(name)) return;
    this.#reported.set(name, cause);
    this.#log.write('warn', 'labels not propagated', { object: `Namespace ${name}`, error: cause });
    this.#hub.events.record(source, 'Warning', 'LabelsNotPropagated', `In ${this.#member.name}, ${cause}`);
  }

  #isNeeded(name: string): boolean {
    const [cluster, container] = [this.#member.name, namespaceWith({ name })];
    const isInside = (federated: FederatedObject): boolean =>
      hasCopyInside(federated, cluster, container) || refKey(templateRefOf(federated)) === objectKey(container);
    return this.#controller.keysFor(cluster, this.#hub.cache.federatedObjectsFor(name).filter(isInside)).length > 0;
  }

  /** The deletion guard keeps a Namespace that holds other objects. */
  async #cleanUp(name: string): Promise<void> {
    const { readyClient: clusterClient } = this.#member;
    const live = clusterClient?.namespaces.get({ name });
    if (!clusterClient || !live || !isImplicit(clusterClient.identity.app, live)) return;
    if (live.metadata.deletionTimestamp || this.#isNeeded(name)) return;
    // The guard takes a moment, in which a new copy may be placed in the Namespace.
    const fenced = clusterClient.client.fencedBy(async () => {
      if (this.#isNeeded(name))
        throw new TrueupError({ code: 'Conflict', message: `the namespace ${name} is needed again` });
    });
    const deletion = await clusterClient.managerFor(name).using(fenced).delete(candidateOf(NAMESPACES, live));
    const object = `Namespace ${name}`;
    if (deletion.state === 'kept') this.#log.write('info', 'kept', { object, note: deletion.reason.message });
    else if (deletion.state !== 'disowned') this.#log.write('info', 'deleted', { object });
    this.#conflictBackoff.forget(name);
  }
}

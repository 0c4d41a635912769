// Reconciles the copies in one member cluster. Each member has its own queues, so a slow or dead one delays no other.

import { childController } from '../../base/async.ts';
import { messageOf, problemsOf } from '../../base/errors.ts';
import { AlreadyOwnedError } from '../../engine/index.ts';
import { ConnectionError } from '../../kube/api-error.ts';
import { NotServedError } from '../../kube/kind-resolver.ts';
import { isContainer, kindKey, kindKeyOf, objectKey, refKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { UPDATE_ANNOTATION } from '../../objects/well-known.ts';
import {
  ConflictBackoff,
  DEFAULT_CONFLICT_BACKOFF,
  type Log,
  type WorkQueue,
  type WorkQueueOptions,
} from '../../runtime/index.ts';
import { templateRefOf } from '../api/federated-object.ts';
import {
  FEDERATED_OBJECT_ANNOTATION,
  type ClusterObject,
  type FederatedObject,
  type PropagationStatus,
} from '../api/types.ts';
import { MemberCluster, type MemberClusterHandler } from '../clusters/member-cluster.ts';
import { QUEUE_BACKOFF, type HubContext } from '../context.ts';
import { withStatus } from '../status/federated-object.ts';
import type { PropagationController } from './controller.ts';
import { ensureCopy, type CopyContext } from './ensure-copy.ts';
import { NamespaceWorker } from './namespaces.ts';
import { removeCopy } from './remove-copy.ts';
import { StrayFinder } from './strays.ts';

/** Long enough for a change to reach both a copy and its FederatedObject. */
const STRAY_CHECK_DELAY = 1000;

interface CopyWorkerHandler extends Pick<MemberClusterHandler, 'duplicateOf'> {
  /** Something has changed that the Cluster's status shows. */
  readonly onStatusChange: () => void;
}

export class CopyWorker {
  readonly member: MemberCluster;
  /** Of FederatedObjects. */
  readonly queue: WorkQueue;
  readonly namespaces: NamespaceWorker;
  readonly strayFinder: StrayFinder;
  readonly #hub: HubContext;
  readonly #controller: PropagationController;
  readonly #log: Log;
  readonly #stop: AbortController;
  /** Has one key, the member's name. */
  readonly #strayChecks: WorkQueue;
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  /** From a copy's key to its FederatedObject's, in case somebody removes the copy's annotation that says the same. */
  readonly #owners = new Map<string, string>();

  constructor(hub: HubContext, cluster: ClusterObject, controller: PropagationController, handler: CopyWorkerHandler) {
    const { name } = cluster.metadata;
    this.#hub = hub;
    this.#controller = controller;
    this.#log = hub.runtime.log.with({ cluster: name });
    this.#stop = childController(hub.signal);
    const onError = (object: string, error: unknown): void =>
      this.#log.write('debug', 'will be repeated', { object, problems: problemsOf(error) });
    const options = { ...QUEUE_BACKOFF, clock: hub.client.clock, signal: this.#stop.signal, onError };
    const queueOf = (what: string, workers: number, handle: WorkQueueOptions['handle']): WorkQueue =>
      hub.runtime.queue(`hub-${what}-${name}`, { ...options, workers, handle });
    this.queue = queueOf('copies', 16, (key, queuedAt) => this.#reconcileCopy(key, queuedAt));
    this.strayFinder = new StrayFinder(hub, cluster, handler.onStatusChange);
    this.#strayChecks = queueOf('strays', 1, async () => {
      if (this.member.readyClient) await this.strayFinder.update(this.member.readyClient);
    });
    this.member = new MemberCluster(hub, cluster, {
      duplicateOf: handler.duplicateOf,
      onCopyChange: (copy) => this.#onCopyChange(copy),
      onKindChange: (kind) => this.#onKindChange(kind),
      onReadyChange: () => {
        this.member.readyClient?.retryWatches();
        this.#enqueueAll();
        this.namespaces.enqueueAll();
        this.checkForStrays();
        handler.onStatusChange();
      },
    });
    this.namespaces = new NamespaceWorker(hub, this.member, controller, (what, handle) => queueOf(what, 1, handle));
  }

  checkForStrays(): void {
    this.#strayChecks.addAfter(this.member.name, STRAY_CHECK_DELAY);
  }

  /** Resolves once nothing is being written. */
  async stop(): Promise<void> {
    this.#stop.abort();
    const queues = [this.queue, this.namespaces.labels, this.namespaces.cleanups];
    await Promise.all(queues.map((queue) => queue.untilIdle()));
  }

  #enqueueAll(candidates: readonly FederatedObject[] = this.#hub.cache.federatedObjects): void {
    for (const key of this.#controller.keysFor(this.member.name, candidates)) this.queue.add(key, 'resync');
  }

  #onKindChange(kind: string): void {
    // No copy is written until the Namespaces are listed.
    const waited = (federated: FederatedObject) => kind === 'Namespace' || kindKey(templateRefOf(federated)) === kind;
    this.#enqueueAll(this.#hub.cache.federatedObjects.filter(waited));
    if (kind === 'Namespace') this.namespaces.enqueueAll();
    this.checkForStrays();
  }

  #onCopyChange(copy: KubeObject): void {
    const { name, annotations } = copy.metadata;
    const kind = kindKeyOf(copy);
    for (const key of [annotations?.[FEDERATED_OBJECT_ANNOTATION], this.#owners.get(objectKey(copy))])
      if (key) this.queue.add(key, 'resync');
    this.checkForStrays();
    if (!isContainer(kind)) return;
    // Writes that failed for want of this Namespace or CRD may succeed now.
    this.queue.retryFailed();
    if (kind !== 'Namespace') return;
    this.#enqueueAll(this.#hub.cache.federatedObjectsFor(name).filter(({ metadata }) => metadata.namespace));
    this.namespaces.labels.add(name);
  }

  async #reconcileCopy(key: string, queuedAt: number): Promise<void> {
    const { name, readyCondition, readyClient: clusterClient } = this.member;
    const request = this.#controller.requestFor(key, name);
    if (!request || !readyCondition) return;

    const context: CopyContext = {
      hub: this.#hub,
      controller: this.#controller,
      log: this.#log,
      conflictBackoff: this.#conflictBackoff,
      key,
      queuedAt,
      request,
      clusterClient,
      requeueAfter: (delay) => this.queue.addAfter(key, delay, 'resync'),
    };
    const [ref, isTarget] = [templateRefOf(request.federated), request.targets.includes(name)];
    this.#owners.set(refKey(ref), key);
    try {
      const entry = await (isTarget ? ensureCopy(context) : removeCopy(context));
      if (entry || !isTarget) this.#controller.report(key, request, entry);
      // If the Namespace was there before, its labels matter from its first copy on.
      if (ref.namespace && entry?.digest && !request.entry.digest) this.namespaces.labels.add(ref.namespace, 'resync');
      if (isTarget || entry?.sent) return;
      this.#owners.delete(refKey(ref));
      this.#conflictBackoff.forget(key);
      if (ref.namespace) this.namespaces.cleanUpLater(ref.namespace);
    } catch (error) {
      // The credentials have changed. The new client queues every copy again once it is ready.
      if (clusterClient?.client.signal?.aborted) return;
      const failed = withStatus(request.entry, statusForError(error, isTarget), describeFailure(error));
      this.#controller.report(key, request, failed);
      throw error;
    }
  }
}

function statusForError(error: unknown, isTarget: boolean): PropagationStatus {
  if (error instanceof ConnectionError) return isTarget ? 'ClusterNotReady' : 'PendingRemoval';
  if (!isTarget) return 'RemovalFailed';
  if (error instanceof AlreadyOwnedError) return 'AlreadyExists';
  return error instanceof NotServedError ? 'KindNotServed' : 'WriteFailed';
}

function describeFailure(error: unknown): string {
  if (error instanceof ConnectionError) return 'the cluster does not answer';
  const messages = problemsOf(error).map(({ code, message }) =>
    code === 'NeedsReplacement' ? `${message}; the annotation ${UPDATE_ANNOTATION}: recreate allows that` : message,
  );
  return messages.join('; ') || messageOf(error);
}

// One member's queue of copies. Each member has its own, so one that is slow or dead holds up no other.

import { childController } from '../../base/async.ts';
import { messageOf, problemsOf } from '../../base/errors.ts';
import { isContainer } from '../../engine/desired/order.ts';
import { AlreadyOwnedError } from '../../engine/guards/ownership.ts';
import { ConnectionError } from '../../kube/api-error.ts';
import { NotServed } from '../../kube/kinds.ts';
import { kindKey, kindKeyOf, refKey } from '../../objects/identity.ts';
import { UPDATE_ANNOTATION } from '../../objects/well-known.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Log } from '../../runtime/log.ts';
import { ConflictBackoff, DEFAULT_CONFLICT_BACKOFF } from '../../runtime/conflict-backoff.ts';
import type { Urgency, WorkQueue } from '../../runtime/work-queue.ts';
import { hasCopyInside, subjectOf } from '../api/federated.ts';
import { OWNER_ANNOTATION, type ClusterObject, type Code, type Federated } from '../api/types.ts';
import { Member, type MemberObserver } from '../clusters/member.ts';
import type { Shared } from '../shared.ts';
import { coded, deliver, type Visit } from './delivery.ts';
import { isMadeForCopies, tidyNamespace } from './namespaces.ts';
import type { Dispatch } from './task.ts';
import { withdraw } from './withdrawal.ts';

/** Copies leave a namespace in bursts, and may be about to return. */
const TIDY_AFTER = 2000;

export class Courier {
  readonly member: Member;
  readonly #shared: Shared;
  readonly #dispatch: Dispatch;
  readonly #log: Log;
  readonly #stop: AbortController;
  readonly #copies: WorkQueue;
  readonly #namespaces: WorkQueue;
  readonly #conflictBackoff = new ConflictBackoff(DEFAULT_CONFLICT_BACKOFF);
  /** By a copy's key, its FederatedObject's. The copy's own annotation may have been removed. */
  readonly #owners = new Map<string, string>();

  constructor(
    shared: Shared,
    cluster: ClusterObject,
    dispatch: Dispatch,
    observer: Pick<MemberObserver, 'standingChanged' | 'twinOf'>,
  ) {
    const { name } = cluster.metadata;
    this.#shared = shared;
    this.#dispatch = dispatch;
    this.#log = shared.runtime.log.with({ cluster: name });
    this.#stop = childController(shared.signal);
    const onError = (object: string, error: unknown): void =>
      this.#log.write('debug', 'will be repeated', { object, problems: problemsOf(error) });
    const pace = {
      clock: shared.client.clock,
      signal: this.#stop.signal,
      firstBackoff: 250,
      longestBackoff: 30_000,
      onError,
    };
    this.#copies = shared.runtime.queue(`hub-copies-${name}`, {
      ...pace,
      workers: 16,
      handle: (key) => this.#visit(key),
    });
    this.#namespaces = shared.runtime.queue(`hub-namespaces-${name}`, {
      ...pace,
      workers: 1,
      handle: (key) => this.#tidy(key),
    });
    this.member = new Member(shared, cluster, {
      twinOf: observer.twinOf,
      copyChanged: (copy) => this.#copyChanged(copy),
      kindChanged: (kind) => this.#kindChanged(kind),
      standingChanged: () => {
        this.member.readyLink?.nudge();
        this.#revisit();
        this.#tidyAll();
        observer.standingChanged();
      },
    });
  }

  add(key: string, urgency?: Urgency): void {
    this.#copies.add(key, urgency);
  }

  /** Resolves once nothing is being written. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await Promise.all([this.#copies.untilIdle(), this.#namespaces.untilIdle()]);
  }

  #revisit(isWanted?: (federated: Federated) => boolean): void {
    for (const key of this.#dispatch.keysFor(this.member.name, isWanted)) this.#copies.add(key, 'resync');
  }

  #kindChanged(kind: string): void {
    // Every copy waits for the Namespaces.
    this.#revisit(kind === 'Namespace' ? undefined : (federated) => kindKey(subjectOf(federated)) === kind);
    if (kind === 'Namespace') this.#tidyAll();
  }

  #copyChanged(copy: KubeObject): void {
    const { namespace = '', name, annotations } = copy.metadata;
    const kind = kindKeyOf(copy);
    for (const key of [annotations?.[OWNER_ANNOTATION], this.#owners.get(`${kind}/${namespace}/${name}`)])
      if (key) this.#copies.add(key, 'resync');
    if (!isContainer(kind)) return;
    // What was waiting for it may go through now.
    this.#copies.retryFailed();
    if (kind === 'Namespace') this.#revisit(({ metadata }) => metadata.namespace === name);
  }

  async #visit(key: string): Promise<void> {
    const { name, standing, readyLink: link } = this.member;
    const task = this.#dispatch.taskFor(key, name);
    if (!task || !standing) return;
    const lookAgainIn = (delay: number): void => this.#copies.addAfter(key, delay, 'resync');
    const visit: Visit = {
      shared: this.#shared,
      dispatch: this.#dispatch,
      log: this.#log,
      conflictBackoff: this.#conflictBackoff,
      key,
      task,
      link,
      lookAgainIn,
    };
    const [ref, isTarget] = [subjectOf(task.federated), task.targets.includes(name)];
    this.#owners.set(refKey(ref), key);
    try {
      const entry = await (isTarget ? deliver(visit) : withdraw(visit));
      if (entry || !isTarget) this.#dispatch.report(key, task, entry);
      if (isTarget || entry?.sent) return;
      this.#owners.delete(refKey(ref));
      this.#conflictBackoff.forget(key);
      if (ref.namespace) this.#namespaces.addAfter(ref.namespace, TIDY_AFTER);
    } catch (error) {
      // With new credentials there is a new link, which brings another visit.
      if (link?.client.signal?.aborted) return;
      const message =
        error instanceof ConnectionError
          ? 'the cluster does not answer'
          : problemsOf(error)
              .map(({ message: why }) =>
                why.startsWith('needs replacing')
                  ? `${why}; the annotation ${UPDATE_ANNOTATION}: recreate allows that`
                  : why,
              )
              .join('; ');
      this.#dispatch.report(key, task, coded(task.entry, codeFor(error, isTarget), message || messageOf(error)));
      throw error;
    }
  }

  #tidyAll(): void {
    const link = this.member.readyLink;
    for (const { metadata } of link?.namespaces.values() ?? [])
      if (link && isMadeForCopies(link, metadata)) this.#namespaces.addAfter(metadata.name, TIDY_AFTER);
  }

  async #tidy(namespace: string): Promise<void> {
    const { name, readyLink: link } = this.member;
    const isInside = (federated: Federated): boolean =>
      hasCopyInside(federated, name, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }) ||
      refKey(subjectOf(federated)) === `Namespace//${namespace}`;
    const result =
      link && (await tidyNamespace(link, namespace, () => this.#dispatch.keysFor(name, isInside).length > 0));
    if (typeof result === 'string') this.#log.write('info', 'deleted', { object: `Namespace ${namespace}` });
    else if (result)
      this.#log.write('info', 'kept', { object: `Namespace ${namespace}`, note: Object.values(result)[0] });
  }
}

function codeFor(error: unknown, isTarget: boolean): Code {
  if (error instanceof ConnectionError) return isTarget ? 'ClusterNotReady' : 'PendingRemoval';
  if (!isTarget) return 'RemovalFailed';
  return error instanceof AlreadyOwnedError
    ? 'AlreadyExists'
    : error instanceof NotServed
      ? 'KindNotServed'
      : 'WriteFailed';
}

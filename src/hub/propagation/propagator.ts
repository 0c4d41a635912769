// Hands each FederatedObject to its clusters' couriers, and stores what they report.

import { describeRef, messageOf } from '../../base/errors.ts';
import { store, withFinalizer } from '../../engine/resource/edit.ts';
import { tolerate } from '../../kube/api-error.ts';
import { CRDS } from '../../kube/resource.ts';
import { kindKey, objectKey, refKey } from '../../objects/identity.ts';
import { isSwitchedOn } from '../../objects/well-known.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { at, equal, listAt } from '../../objects/data/values.ts';
import type { Urgency, WorkQueue } from '../../runtime/work-queue.ts';
import { entryIn, federatedKindFor, isGenerated, isOrphaning, subjectOf, targetsOf } from '../api/federated.ts';
import { ADOPT_ANNOTATION, FEDERATED, FINALIZER, type Entry, type Federated } from '../api/types.ts';
import { templateOf } from '../policies/generate.ts';
import { asStored, hubQueue, publishStatus, type Shared } from '../shared.ts';
import { CRITERIA_MET, summedStatus, takesStatus } from './aggregate.ts';
import type { Courier } from './courier.ts';
import { federatedStatus, isFailure } from './status.ts';
import type { Dispatch, Intent, Task } from './task.ts';

interface Progress {
  readonly uid: string | undefined;
  /** Differs whenever the couriers have something new to do. */
  version?: string;
  intent?: Intent;
  readonly entries: Map<string, Entry>;
  /** The clusters that have yet to report on the intent. */
  awaited: Set<string>;
}

/** Reports come in bursts, which share one write of the status. */
const GATHERING = 150;

export class Propagator implements Dispatch {
  readonly #shared: Shared;
  readonly #couriers: ReadonlyMap<string, Courier>;
  readonly #queue: WorkQueue;
  readonly #progress = new Map<string, Progress>();

  constructor(shared: Shared, couriers: ReadonlyMap<string, Courier>) {
    this.#shared = shared;
    this.#couriers = couriers;
    this.#queue = hubQueue(shared, 'federated-objects', 16, (key) => this.#handle(key));
    const counts = (): [Record<string, string>, number][] =>
      [...this.#progress.values()].flatMap(({ entries }) =>
        [...entries.values()].map(({ cluster, status }): [Record<string, string>, number] => [{ cluster, status }, 1]),
      );
    shared.runtime.gauge('trueup_hub_copies', 'Copies, by their status.', ['cluster', 'status'], counts, shared.signal);
  }

  add(key: string, urgency?: Urgency): void {
    this.#queue.add(key, urgency);
  }

  addAll(): void {
    for (const federated of this.#shared.cache.all(...FEDERATED)) this.#queue.add(objectKey(federated), 'resync');
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  taskFor(key: string, cluster: string): Task | undefined {
    const { intent, entries } = this.#progress.get(key) ?? {};
    const [entry, current] = [entries?.get(cluster), this.#shared.cache.at<Federated>(key)];
    const isSame = current?.metadata.uid === intent?.federated.metadata.uid;
    return intent && entry && isSame ? { ...intent, entry, stored: entryIn(current, cluster) } : undefined;
  }

  report(key: string, task: Task, entry: Entry | undefined): void {
    const progress = this.#progress.get(key);
    const { cluster } = task.entry;
    const before = progress?.entries.get(cluster);
    if (!progress?.intent || !before || progress.uid !== task.federated.metadata.uid) return;
    if (progress.intent.federated === task.federated) progress.awaited.delete(cluster);
    if (entry) progress.entries.set(cluster, entry);
    else if (progress.intent.targets.includes(cluster)) progress.entries.set(cluster, { cluster, status: 'Pending' });
    else progress.entries.delete(cluster);
    if (entry && isFailure(entry.status) && (entry.status !== before.status || entry.message !== before.message))
      this.#tell(task.federated, entry);
    // A first write waits for this one.
    this.#queue.addAfter(key, entry?.sent && !task.stored?.sent ? 5 : GATHERING, 'resync');
  }

  keysFor(cluster: string, isWanted: (federated: Federated) => boolean = () => true): string[] {
    const concerns = (federated: Federated): boolean =>
      this.#progress.get(objectKey(federated))?.entries.has(cluster) ??
      (targetsOf(federated).includes(cluster) || entryIn(federated, cluster) !== undefined);
    return this.#shared.cache
      .all<Federated>(...FEDERATED)
      .filter((federated) => isWanted(federated) && concerns(federated))
      .map(objectKey);
  }

  exists(key: string): boolean {
    return this.#shared.cache.at(key) !== undefined;
  }

  async #handle(key: string): Promise<void> {
    let federated = this.#shared.cache.at<Federated>(key);
    if (!federated) return void this.#progress.delete(key);
    const { uid, namespace, finalizers, deletionTimestamp } = federated.metadata;
    const kind = federatedKindFor(namespace);
    if (!finalizers?.includes(FINALIZER)) {
      if (deletionTimestamp) return void this.#progress.delete(key);
      federated = (await store(this.#shared, kind, withFinalizer(federated, FINALIZER, true))) as Federated;
    }
    let progress = this.#progress.get(key);
    if (!progress || progress.uid !== uid) {
      progress = {
        uid,
        entries: new Map(federated.status?.clusters?.map((entry) => [entry.cluster, entry])),
        awaited: new Set(),
      };
      this.#progress.set(key, progress);
    }
    if (await this.#dispatch(key, federated, progress)) return this.#queue.addAfter(key, GATHERING, 'resync');
    if (deletionTimestamp && progress.entries.size === 0)
      await store(this.#shared, kind, withFinalizer(federated, FINALIZER, false));
    else await this.#publish(key, federated, progress);
  }

  /** False if the couriers have it already, and true if it has only just got to them or has yet to. */
  async #dispatch(key: string, federated: Federated, progress: Progress): Promise<boolean> {
    const { generation, annotations } = federated.metadata;
    const adopts = isSwitchedOn(annotations?.[ADOPT_ANNOTATION]);
    const needsData = isSecret(federated.spec.template) && federated.spec.dataVersion !== undefined;
    const [{ cache }, ref] = [this.#shared, subjectOf(federated)];
    // The garbage collector may have got here first, before the source's wish for orphans was passed on.
    const needsSource = needsData || (Boolean(federated.metadata.deletionTimestamp) && isGenerated(federated));
    if (needsSource && !cache.isSettled(kindKey(ref))) return true;
    const source = needsSource ? cache.at(refKey(ref)) : undefined;
    const isOrphaned = isOrphaning(federated) || (source !== undefined && isOrphaning(source));
    const version = JSON.stringify([generation, adopts, isOrphaned, Boolean(source), [...this.#couriers.keys()]]);
    if (version === progress.version) return false;

    const orphans = isOrphaned || (await this.#isUninstalling(federated));
    const template = needsData
      ? source && { ...federated.spec.template, data: templateOf(source).data }
      : federated.spec.template;
    const [targets, { entries }] = [targetsOf(federated), progress];
    const hasEnded = entries.size > 0 && [...entries.values()].every(({ outcome }) => outcome);
    for (const cluster of new Set([...entries.keys(), ...targets])) {
      const known = entries.get(cluster);
      const outcome = known ? known.outcome : hasEnded ? ({ phase: 'Skipped' } as const) : undefined;
      // A cluster that has no Cluster is forgotten, but for how a Job ended there: it may join again.
      if (this.#couriers.has(cluster)) entries.set(cluster, known ?? { cluster, status: 'Pending', outcome });
      else if (targets.includes(cluster)) entries.set(cluster, { cluster, status: 'ClusterNotFound', outcome });
      else if (known?.outcome && !federated.metadata.deletionTimestamp)
        entries.set(cluster, { cluster, status: 'Finished', outcome });
      else entries.delete(cluster);
    }
    const isKnown = !progress.intent && federated.status?.observedGeneration === generation;
    progress.awaited = new Set(isKnown ? [] : [...entries.keys()].filter((cluster) => this.#couriers.has(cluster)));
    Object.assign(progress, { version, intent: { federated, template, targets, adopts, orphans } });
    for (const cluster of entries.keys()) this.#couriers.get(cluster)?.add(key, isKnown ? 'resync' : 'change');
    return true;
  }

  /** Deleting the CRD deletes every FederatedObject. That must not empty the fleet. */
  async #isUninstalling({ metadata }: Federated): Promise<boolean> {
    if (!metadata.deletionTimestamp) return false;
    const { plural, group } = federatedKindFor(metadata.namespace);
    const crd = await this.#shared.client
      .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
      .catch(tolerate(403));
    return Boolean(crd?.metadata.deletionTimestamp);
  }

  async #publish(key: string, federated: Federated, { entries, awaited, intent }: Progress): Promise<void> {
    const { client, cache } = this.#shared;
    const [reported, isObserved] = [[...entries.values()], awaited.size === 0];
    await publishStatus(this.#shared, federated, federatedStatus(federated, reported, isObserved, client.clock.now()));
    // These were waiting for their entries to be stored.
    for (const { cluster, sent, outcome } of reported) {
      const stored = entryIn(federated, cluster);
      if (sent !== stored?.sent || !equal(outcome && asStored(outcome), stored?.outcome))
        this.#couriers.get(cluster)?.add(key);
    }

    const ref = subjectOf(federated);
    const source = cache.at(refKey(ref));
    if (!source || !isGenerated(federated, source) || !takesStatus(source) || federated.metadata.deletionTimestamp)
      return;
    const parts = reported
      .filter(({ cluster }) => intent?.targets.includes(cluster))
      .map((entry) => ({ entry, member: this.#couriers.get(entry.cluster)?.member }));
    // Just after a start, it would be summed from watches that have yet to list.
    if (
      parts.some(
        ({ entry, member }) => entry.status === 'OK' && member?.standing?.holds !== false && !member?.link?.copyAt(ref),
      )
    )
      return;
    const isCurrent = isObserved && federated.spec.sourceGeneration === source.metadata.generation;
    const copies = parts.map(({ entry, member }) => ({ entry, copy: member?.link?.copyAt(ref) }));
    const status = summedStatus(source, copies, isCurrent, client.clock.now());
    await publishStatus(this.#shared, source, status).catch((error: unknown) => {
      // Later servers demand this condition of a complete Job, and Kubernetes 1.30 refuses it.
      if (!messageOf(error).includes(`cannot set ${CRITERIA_MET}`)) throw error;
      const conditions = listAt(status, 'conditions').filter((condition) => at(condition, 'type') !== CRITERIA_MET);
      return publishStatus(this.#shared, source, { ...status, conditions });
    });
  }

  #tell(federated: Federated, { cluster, status, message = status }: Entry): void {
    const { cache, events, runtime } = this.#shared;
    const ref = subjectOf(federated);
    // The Cluster says that once, for all of them.
    if (status === 'ClusterNotReady') return;
    runtime.log.write('warn', 'not propagated', { cluster, object: describeRef(ref), status, error: message });
    const source = cache.at(refKey(ref));
    const subjects: KubeObject[] = source && isGenerated(federated, source) ? [federated, source] : [federated];
    for (const subject of subjects)
      events.record(subject, 'Warning', status, `In ${cluster}, ${describeRef(ref)}: ${message}`);
  }
}

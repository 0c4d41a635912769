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
import type { Priority, WorkQueue } from '../../runtime/work-queue.ts';
import {
  copyStatusIn,
  federatedResourceFor,
  isGenerated,
  isOrphaning,
  templateRefOf,
  targetClusters,
} from '../api/federated-object.ts';
import {
  ADOPT_ANNOTATION,
  FEDERATED_OBJECTS,
  PROPAGATION_FINALIZER,
  type CopyStatus,
  type FederatedObject,
} from '../api/types.ts';
import { templateForSource } from '../federate/generate.ts';
import { asStored, newHubQueue, updateStatusIfChanged, type HubContext } from '../context.ts';
import { CRITERIA_MET, aggregateStatus, aggregatesStatus } from './aggregate-status.ts';
import type { ClusterWorker } from './cluster-worker.ts';
import { federatedObjectStatus, isFailure } from './status.ts';
import type { Dispatcher, FederatedResource, CopyRequest } from './types.ts';

interface PropagationState {
  readonly uid: string | undefined;
  /** Differs whenever the couriers have something new to do. */
  version?: string;
  resolved?: FederatedResource;
  readonly entries: Map<string, CopyStatus>;
  /** The clusters that have yet to report on the intent. */
  awaited: Set<string>;
}

/** Reports come in bursts, which share one write of the status. */
const STATUS_BATCH_DELAY = 150;

export class PropagationController implements Dispatcher {
  readonly #hub: HubContext;
  readonly #workers: ReadonlyMap<string, ClusterWorker>;
  readonly #queue: WorkQueue;
  readonly #states = new Map<string, PropagationState>();

  constructor(hub: HubContext, workers: ReadonlyMap<string, ClusterWorker>) {
    this.#hub = hub;
    this.#workers = workers;
    this.#queue = newHubQueue(hub, 'federated-objects', 16, (key) => this.#reconcile(key));
    const counts = (): [Record<string, string>, number][] =>
      [...this.#states.values()].flatMap(({ entries }) =>
        [...entries.values()].map(({ cluster, status }): [Record<string, string>, number] => [{ cluster, status }, 1]),
      );
    hub.runtime.gauge('trueup_hub_copies', 'Copies, by their status.', ['cluster', 'status'], counts, hub.signal);
  }

  enqueue(key: string, urgency?: Priority): void {
    this.#queue.add(key, urgency);
  }

  enqueueAll(): void {
    for (const federated of this.#hub.cache.list(...FEDERATED_OBJECTS)) this.#queue.add(objectKey(federated), 'resync');
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  requestFor(key: string, cluster: string): CopyRequest | undefined {
    const { resolved, entries } = this.#states.get(key) ?? {};
    const [entry, current] = [entries?.get(cluster), this.#hub.cache.getByKey<FederatedObject>(key)];
    const isSame = current?.metadata.uid === resolved?.federated.metadata.uid;
    return resolved && entry && isSame ? { ...resolved, entry, stored: copyStatusIn(current, cluster) } : undefined;
  }

  report(key: string, request: CopyRequest, entry: CopyStatus | undefined): void {
    const state = this.#states.get(key);
    const { cluster } = request.entry;
    const before = state?.entries.get(cluster);
    if (!state?.resolved || !before || state.uid !== request.federated.metadata.uid) return;
    if (state.resolved.federated === request.federated) state.awaited.delete(cluster);
    if (entry) state.entries.set(cluster, entry);
    else if (state.resolved.targets.includes(cluster)) state.entries.set(cluster, { cluster, status: 'Pending' });
    else state.entries.delete(cluster);
    if (entry && isFailure(entry.status) && (entry.status !== before.status || entry.message !== before.message))
      this.#recordFailure(request.federated, entry);
    // A first write waits for this one.
    this.#queue.addAfter(key, entry?.sent && !request.stored?.sent ? 5 : STATUS_BATCH_DELAY, 'resync');
  }

  keysFor(cluster: string, isWanted: (federated: FederatedObject) => boolean = () => true): string[] {
    const concerns = (federated: FederatedObject): boolean =>
      this.#states.get(objectKey(federated))?.entries.has(cluster) ??
      (targetClusters(federated).includes(cluster) || copyStatusIn(federated, cluster) !== undefined);
    return this.#hub.cache
      .list<FederatedObject>(...FEDERATED_OBJECTS)
      .filter((federated) => isWanted(federated) && concerns(federated))
      .map(objectKey);
  }

  exists(key: string): boolean {
    return this.#hub.cache.getByKey(key) !== undefined;
  }

  async #reconcile(key: string): Promise<void> {
    let federated = this.#hub.cache.getByKey<FederatedObject>(key);
    if (!federated) return void this.#states.delete(key);
    const { uid, namespace, finalizers, deletionTimestamp } = federated.metadata;
    const kind = federatedResourceFor(namespace);
    if (!finalizers?.includes(PROPAGATION_FINALIZER)) {
      if (deletionTimestamp) return void this.#states.delete(key);
      federated = (await store(
        this.#hub,
        kind,
        withFinalizer(federated, PROPAGATION_FINALIZER, true),
      )) as FederatedObject;
    }
    let state = this.#states.get(key);
    if (!state || state.uid !== uid) {
      state = {
        uid,
        entries: new Map(federated.status?.clusters?.map((entry) => [entry.cluster, entry])),
        awaited: new Set(),
      };
      this.#states.set(key, state);
    }
    if (await this.#dispatch(key, federated, state)) return this.#queue.addAfter(key, STATUS_BATCH_DELAY, 'resync');
    if (deletionTimestamp && state.entries.size === 0)
      await store(this.#hub, kind, withFinalizer(federated, PROPAGATION_FINALIZER, false));
    else await this.#updateStatus(key, federated, state);
  }

  /** False if the couriers have it already, and true if it has only just got to them or has yet to. */
  async #dispatch(key: string, federated: FederatedObject, state: PropagationState): Promise<boolean> {
    const { generation, annotations } = federated.metadata;
    const adopts = isSwitchedOn(annotations?.[ADOPT_ANNOTATION]);
    const needsData = isSecret(federated.spec.template) && federated.spec.dataVersion !== undefined;
    const [{ cache }, ref] = [this.#hub, templateRefOf(federated)];
    // The garbage collector may have got here first, before the source's wish for orphans was passed on.
    const needsSource = needsData || (Boolean(federated.metadata.deletionTimestamp) && isGenerated(federated));
    if (needsSource && !cache.hasSyncedOrFailed(kindKey(ref))) return true;
    const source = needsSource ? cache.getByKey(refKey(ref)) : undefined;
    const isOrphaned = isOrphaning(federated) || (source !== undefined && isOrphaning(source));
    const version = JSON.stringify([generation, adopts, isOrphaned, Boolean(source), [...this.#workers.keys()]]);
    if (version === state.version) return false;

    const orphans = isOrphaned || (await this.#isUninstalling(federated));
    const template = needsData
      ? source && { ...federated.spec.template, data: templateForSource(source).data }
      : federated.spec.template;
    const [targets, { entries }] = [targetClusters(federated), state];
    const hasEnded = entries.size > 0 && [...entries.values()].every(({ outcome }) => outcome);
    for (const cluster of new Set([...entries.keys(), ...targets])) {
      const known = entries.get(cluster);
      const outcome = known ? known.outcome : hasEnded ? ({ phase: 'Skipped' } as const) : undefined;
      // A cluster that has no Cluster is forgotten, but for how a Job ended there: it may join again.
      if (this.#workers.has(cluster)) entries.set(cluster, known ?? { cluster, status: 'Pending', outcome });
      else if (targets.includes(cluster)) entries.set(cluster, { cluster, status: 'ClusterNotFound', outcome });
      else if (known?.outcome && !federated.metadata.deletionTimestamp)
        entries.set(cluster, { cluster, status: 'Finished', outcome });
      else entries.delete(cluster);
    }
    const isKnown = !state.resolved && federated.status?.observedGeneration === generation;
    state.awaited = new Set(isKnown ? [] : [...entries.keys()].filter((cluster) => this.#workers.has(cluster)));
    Object.assign(state, { version, resolved: { federated, template, targets, adopts, orphans } });
    for (const cluster of entries.keys()) this.#workers.get(cluster)?.enqueue(key, isKnown ? 'resync' : 'change');
    return true;
  }

  /** Deleting the CRD deletes every FederatedObject. That must not empty the fleet. */
  async #isUninstalling({ metadata }: FederatedObject): Promise<boolean> {
    if (!metadata.deletionTimestamp) return false;
    const { plural, group } = federatedResourceFor(metadata.namespace);
    const crd = await this.#hub.client
      .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
      .catch(tolerate(403));
    return Boolean(crd?.metadata.deletionTimestamp);
  }

  async #updateStatus(
    key: string,
    federated: FederatedObject,
    { entries, awaited, resolved }: PropagationState,
  ): Promise<void> {
    const { client, cache } = this.#hub;
    const [reported, isObserved] = [[...entries.values()], awaited.size === 0];
    await updateStatusIfChanged(
      this.#hub,
      federated,
      federatedObjectStatus(federated, reported, isObserved, client.clock.now()),
    );
    // These were waiting for their entries to be stored.
    for (const { cluster, sent, outcome } of reported) {
      const stored = copyStatusIn(federated, cluster);
      if (sent !== stored?.sent || !equal(outcome && asStored(outcome), stored?.outcome))
        this.#workers.get(cluster)?.enqueue(key);
    }

    const ref = templateRefOf(federated);
    const source = cache.getByKey(refKey(ref));
    if (!source || !isGenerated(federated, source) || !aggregatesStatus(source) || federated.metadata.deletionTimestamp)
      return;
    const parts = reported
      .filter(({ cluster }) => resolved?.targets.includes(cluster))
      .map((entry) => ({ entry, member: this.#workers.get(entry.cluster)?.member }));
    // Just after a start, it would be summed from watches that have yet to list.
    if (
      parts.some(
        ({ entry, member }) =>
          entry.status === 'OK' && member?.readyCondition?.holds !== false && !member?.clusterClient?.copyAt(ref),
      )
    )
      return;
    const isCurrent = isObserved && federated.spec.sourceGeneration === source.metadata.generation;
    const copies = parts.map(({ entry, member }) => ({ entry, copy: member?.clusterClient?.copyAt(ref) }));
    const status = aggregateStatus(source, copies, isCurrent, client.clock.now());
    await updateStatusIfChanged(this.#hub, source, status).catch((error: unknown) => {
      // Later servers demand this condition of a complete Job, and Kubernetes 1.30 refuses it.
      if (!messageOf(error).includes(`cannot set ${CRITERIA_MET}`)) throw error;
      const conditions = listAt(status, 'conditions').filter((condition) => at(condition, 'type') !== CRITERIA_MET);
      return updateStatusIfChanged(this.#hub, source, { ...status, conditions });
    });
  }

  #recordFailure(federated: FederatedObject, { cluster, status, message = status }: CopyStatus): void {
    const { cache, events, runtime } = this.#hub;
    const ref = templateRefOf(federated);
    // The Cluster says that once, for all of them.
    if (status === 'ClusterNotReady') return;
    runtime.log.write('warn', 'not propagated', { cluster, object: describeRef(ref), status, error: message });
    const source = cache.getByKey(refKey(ref));
    const subjects: KubeObject[] = source && isGenerated(federated, source) ? [federated, source] : [federated];
    for (const subject of subjects)
      events.record(subject, 'Warning', status, `In ${cluster}, ${describeRef(ref)}: ${message}`);
  }
}

// The propagation controller: hands each FederatedObject to the workers of its clusters, and writes what they report
// to its status, and to its source's.

import { describeRef, messageOf } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import { CRDS } from '../../kube/resource.ts';
import { at, equal, listAt } from '../../objects/data/values.ts';
import { kindKey, objectKey, refKey } from '../../objects/identity.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isSwitchedOn, PROPAGATION_FINALIZER } from '../../objects/well-known.ts';
import type { WorkQueue } from '../../runtime/index.ts';
import {
  copyStatusIn,
  federatedResourceFor,
  isGenerated,
  isOrphaning,
  targetClusters,
  templateForSource,
  templateRefOf,
} from '../api/federated-object.ts';
import { ADOPT_ANNOTATION, type CopyStatus, type FederatedObject, type ObservedCopy } from '../api/types.ts';
import { asSerialized, setFinalizer, updateStatusIfChanged } from '../bookkeeping.ts';
import type { MemberCluster } from '../clusters/member-cluster.ts';
import { newHubQueue, type HubContext } from '../context.ts';
import { HUB_NAME } from '../identity.ts';
import { aggregatesStatus, aggregateStatus } from '../status/aggregate.ts';
import { federatedObjectStatus, hasFailedOver, isFailure, isUnreachable } from '../status/federated-object.ts';
import { CRITERIA_MET } from '../status/job.ts';
import { copyRenderer, type CopyRenderer } from './render.ts';

/** One version of a FederatedObject, with all that is needed to propagate it. */
interface FederatedResource {
  readonly federated: FederatedObject;
  /** Undefined for a Secret, if the source that holds its data is missing. */
  readonly render: CopyRenderer | undefined;
  readonly targets: readonly string[];
  readonly adopts: boolean;
  /** Copies are left in place instead of being deleted. */
  readonly orphans: boolean;
}

/** A FederatedObject, as it concerns one cluster. */
export interface CopyRequest extends FederatedResource {
  /** The cluster's status as last reported, which may not be stored yet. */
  readonly entry: CopyStatus;
  /** The cluster's status in the hub's API server. Only this survives a crash. */
  readonly stored: CopyStatus | undefined;
}

/** By cluster. */
type CopyWorkers = ReadonlyMap<string, { readonly member: MemberCluster; readonly queue: WorkQueue }>;

interface PropagationState {
  readonly uid: string | undefined;
  /** Changes whenever the workers have something new to do. */
  version?: string;
  resolved?: FederatedResource;
  /** By cluster. */
  readonly entries: Map<string, CopyStatus>;
  /** The clusters that have yet to report on `resolved`. */
  awaited: Set<string>;
}

/** Reports come in bursts, and those within this time share one write of the status. */
const STATUS_BATCH_DELAY = 150;

/** Keys are those of FederatedObjects. */
export class PropagationController {
  readonly queue: WorkQueue;
  readonly #hub: HubContext;
  readonly #workers: CopyWorkers;
  readonly #states = new Map<string, PropagationState>();

  constructor(hub: HubContext, workers: CopyWorkers) {
    this.#hub = hub;
    this.#workers = workers;
    this.queue = newHubQueue(hub, 'federated-objects', 16, (key) => this.#reconcile(key));
    const copies = () => [...this.#states.values()].flatMap(({ entries }) => [...entries.values()]);
    const counts = () => copies().map(({ cluster, status }) => [{ cluster, status }, 1] as const);
    hub.runtime.gauge('trueup_hub_copies', 'Copies, by their status.', ['cluster', 'status'], counts, hub.signal);
  }

  enqueueAll(): void {
    for (const federated of this.#hub.cache.federatedObjects) this.queue.add(objectKey(federated), 'resync');
  }

  requestFor(key: string, cluster: string): CopyRequest | undefined {
    const { resolved, entries } = this.#states.get(key) ?? {};
    const [entry, current] = [entries?.get(cluster), this.#hub.cache.getByKey<FederatedObject>(key)];
    const isSame = current?.metadata.uid === resolved?.federated.metadata.uid;
    return resolved && entry && isSame ? { ...resolved, entry, stored: copyStatusIn(current, cluster) } : undefined;
  }

  /** No entry means that the cluster has no copy, and should have none. */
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
    // A copy's first write waits until `sent` is stored, so that status is written almost at once.
    this.queue.addAfter(key, entry?.sent && !request.stored?.sent ? 5 : STATUS_BATCH_DELAY, 'resync');
  }

  /** Of these FederatedObjects, the ones that are placed in a cluster, or have a status for it. */
  keysFor(cluster: string, candidates: readonly FederatedObject[]): string[] {
    const concerns = (federated: FederatedObject): boolean =>
      this.#states.get(objectKey(federated))?.entries.has(cluster) ??
      (targetClusters(federated).includes(cluster) || copyStatusIn(federated, cluster) !== undefined);
    return candidates.filter(concerns).map(objectKey);
  }

  async #reconcile(key: string): Promise<void> {
    const cached = this.#hub.cache.getByKey<FederatedObject>(key);
    const { uid, finalizers, deletionTimestamp } = cached?.metadata ?? {};
    if (!cached || (deletionTimestamp && !finalizers?.includes(PROPAGATION_FINALIZER)))
      return void this.#states.delete(key);
    const federated = await setFinalizer(this.#hub, cached, true);
    let state = this.#states.get(key);
    if (!state || state.uid !== uid) {
      const entries = new Map(federated.status?.clusters?.map((entry) => [entry.cluster, entry]));
      this.#states.set(key, (state = { uid, entries, awaited: new Set() }));
    }
    if (await this.#dispatch(key, federated, state)) return this.queue.addAfter(key, STATUS_BATCH_DELAY, 'resync');
    if (deletionTimestamp && state.entries.size === 0) await setFinalizer(this.#hub, federated, false);
    else await this.#updateStatus(key, federated, state);
  }

  /** Hands a new version to the workers. Returns false if they have this version already. */
  async #dispatch(key: string, federated: FederatedObject, state: PropagationState): Promise<boolean> {
    const { generation, annotations } = federated.metadata;
    const adopts = isSwitchedOn(annotations?.[ADOPT_ANNOTATION]);
    const needsData = isSecret(federated.spec.template) && federated.spec.dataVersion !== undefined;
    const [{ cache, settings, identity }, ref] = [this.#hub, templateRefOf(federated)];
    // The garbage collector may have deleted the FederatedObject before it got the source's orphan annotation.
    const needsSource = needsData || (Boolean(federated.metadata.deletionTimestamp) && isGenerated(federated));
    if (needsSource && !cache.hasSyncedOrFailed(kindKey(ref))) return true;
    const source = needsSource ? cache.get(ref, ref) : undefined;
    const isOrphaned = isOrphaning(federated) || (source !== undefined && isOrphaning(source));
    const version = JSON.stringify([generation, adopts, isOrphaned, Boolean(source), [...this.#workers.keys()]]);
    if (version === state.version) return false;

    const orphans = isOrphaned || (await this.#isUninstalling(federated));
    const template = needsData
      ? source && { ...federated.spec.template, data: templateForSource(source).data }
      : federated.spec.template;
    const render = template && copyRenderer(federated, template, settings.controllerOrder, identity.digestKey);
    const [targets, { entries }] = [targetClusters(federated), state];
    this.#updateEntries(entries, targets, federated);
    // After a restart, the stored status may be about this generation already.
    const isKnown = !state.resolved && federated.status?.observedGeneration === generation;
    state.awaited = new Set(isKnown ? [] : [...entries.keys()].filter((cluster) => this.#workers.has(cluster)));
    Object.assign(state, { version, resolved: { federated, render, targets, adopts, orphans } });
    for (const cluster of entries.keys()) this.#workers.get(cluster)?.queue.add(key, isKnown ? 'resync' : 'change');
    return true;
  }

  /** Adds an entry for each new target, and drops those of the clusters that have left the hub. */
  #updateEntries(entries: Map<string, CopyStatus>, targets: readonly string[], { metadata }: FederatedObject): void {
    const hasEnded = entries.size > 0 && [...entries.values()].every(({ outcome }) => outcome);
    for (const cluster of new Set([...entries.keys(), ...targets])) {
      const known = entries.get(cluster);
      const outcome = known ? known.outcome : hasEnded ? ({ phase: 'Skipped' } as const) : undefined;
      if (this.#workers.has(cluster)) entries.set(cluster, known ?? { cluster, status: 'Pending', outcome });
      else if (targets.includes(cluster)) entries.set(cluster, { cluster, status: 'ClusterNotFound', outcome });
      // A Job's outcome is kept, since the cluster may join again.
      else if (outcome && !metadata.deletionTimestamp) entries.set(cluster, { cluster, status: 'Finished', outcome });
      else entries.delete(cluster);
    }
  }

  /** Deleting the CRD deletes every FederatedObject, and that must not delete the copies. */
  async #isUninstalling({ metadata }: FederatedObject): Promise<boolean> {
    if (!metadata.deletionTimestamp) return false;
    const { plural, group } = federatedResourceFor(metadata.namespace);
    const crd = await this.#hub.client
      .get(CRDS, { name: `${plural}.${group}` }, { metadataOnly: true })
      .catch(tolerate(403));
    return Boolean(crd?.metadata.deletionTimestamp);
  }

  async #updateStatus(key: string, federated: FederatedObject, state: PropagationState): Promise<void> {
    const [entries, isObserved] = [[...state.entries.values()], state.awaited.size === 0];
    const status = federatedObjectStatus(federated, entries, isObserved, this.#hub.client.clock.now());
    await updateStatusIfChanged(this.#hub, federated, status);
    // A worker waits for `sent` to be stored before it writes a copy, and for `outcome` before it lets a Job go.
    for (const { cluster, sent, outcome } of entries) {
      const stored = copyStatusIn(federated, cluster);
      if (sent !== stored?.sent || !equal(outcome && asSerialized(outcome), stored?.outcome))
        this.#workers.get(cluster)?.queue.add(key);
    }
    const counted = entries.filter(
      (entry) => state.resolved?.targets.includes(entry.cluster) && !hasFailedOver(federated, entry),
    );
    if (!federated.metadata.deletionTimestamp) await this.#updateSourceStatus(federated, counted, isObserved);
  }

  async #updateSourceStatus(federated: FederatedObject, entries: CopyStatus[], isObserved: boolean): Promise<void> {
    const [ref, source] = [templateRefOf(federated), this.#sourceOf(federated)];
    if (!source || !aggregatesStatus(source, this.#hub.cache.resourceOf(kindKey(ref)))) return;
    const copies: ObservedCopy[] = [];
    for (const entry of entries) {
      const member = this.#workers.get(entry.cluster)?.member;
      const copy = isUnreachable(entry) ? undefined : member?.readyClient?.cache.get(ref, ref);
      // Just after a start, a member's informer has yet to list the copy, and the sum would be too low.
      if (!copy && entry.status === 'OK' && !isUnreachable(entry)) return;
      copies.push({ entry, copy });
    }
    const isCurrent = isObserved && federated.spec.sourceGeneration === source.metadata.generation;
    const status = aggregateStatus(source, copies, isCurrent, this.#hub.client.clock.now());
    await updateStatusIfChanged(this.#hub, source, status, HUB_NAME).catch((error: unknown) => {
      // Later servers demand this condition of a complete Job, and Kubernetes 1.30 refuses it in these words.
      if (!messageOf(error).includes(`cannot set ${CRITERIA_MET}`)) throw error;
      const conditions = listAt(status, 'conditions').filter((condition) => at(condition, 'type') !== CRITERIA_MET);
      return updateStatusIfChanged(this.#hub, source, { ...status, conditions }, HUB_NAME);
    });
  }

  #recordFailure(federated: FederatedObject, { cluster, status, message = status }: CopyStatus): void {
    const { events, runtime } = this.#hub;
    const ref = templateRefOf(federated);
    // The Cluster gets one Event for that, in place of one for each copy.
    if (status === 'ClusterNotReady') return;
    runtime.log.write('warn', 'not propagated', { cluster, object: describeRef(ref), status, error: message });
    for (const subject of [federated, this.#sourceOf(federated)])
      if (subject) events.record(subject, 'Warning', status, `In ${cluster}, ${describeRef(ref)}: ${message}`);
  }

  #sourceOf(federated: FederatedObject): KubeObject | undefined {
    const source = this.#hub.cache.getByKey(refKey(templateRefOf(federated)));
    return source && isGenerated(federated, source) ? source : undefined;
  }
}

// The federate controller: keeps a FederatedObject for each source that a policy selects, or that follows a workload.

import { describeRef, TrueupError } from '../../base/errors.ts';
import { bookkeepingManager, candidateOf, ConflictError, contentVersionOf } from '../../engine/index.ts';
import { equal } from '../../objects/data/values.ts';
import { kindKeyOf, objectKey, parseRefKey, refKey, refOf } from '../../objects/identity.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { WorkQueue } from '../../runtime/index.ts';
import {
  federatedKeyFor,
  federatedResourceFor,
  isGenerated,
  placedClusters,
  templateRefOf,
} from '../api/federated-object.ts';
import {
  HELD_ANNOTATION,
  OVERRIDE_POLICIES,
  PROPAGATION_POLICIES,
  type ClusterObject,
  type FederatedObject,
  type OverridePolicy,
  type PropagationPolicy,
} from '../api/types.ts';
import { asSerialized, keptError, setFinalizer } from '../bookkeeping.ts';
import { newHubQueue, type HubContext } from '../context.ts';
import { jobOutcomeOf } from '../propagation/jobs.ts';
import { aggregatesStatus } from '../status/aggregate.ts';
import { FollowerIndex } from './followers.ts';
import { generateFederatedObject, withInheritedOrphaning, withSourceOptions } from './generate.ts';
import { isNeverPropagated, matchingPolicies } from './policies.ts';
import { schedule, toSchedulable } from './schedule.ts';

/**
 * A new FederatedObject waits this long after a policy has changed. Policies are usually applied together, and a Job
 * that was propagated before its OverridePolicy arrived could not be corrected.
 */
const POLICY_SETTLE_DELAY = 300;

export class FederateController {
  /** Of sources. */
  readonly queue: WorkQueue;
  readonly #hub: HubContext;
  readonly #followers: FollowerIndex;
  #settledAt = 0;

  constructor(hub: HubContext) {
    this.#hub = hub;
    this.#followers = new FollowerIndex(hub.settings.controllerOrder);
    this.queue = newHubQueue(hub, 'sources', 16, (key) => this.#reconcile(key));
  }

  /** For a change to the policies or the clusters, or for a kind that has just been listed. */
  enqueueAll(kinds = this.#hub.cache.sourceKinds): void {
    for (const source of this.#hub.cache.list(...kinds)) this.queue.add(objectKey(source), 'resync');
  }

  onPolicyChange(): void {
    const { cache, client } = this.#hub;
    this.#settledAt = client.clock.now() + POLICY_SETTLE_DELAY;
    const kinds = cache
      .list<PropagationPolicy>(...PROPAGATION_POLICIES)
      .flatMap(({ spec }) => spec.resources ?? [])
      .map(({ apiVersion = '', kind = '' }) => ({ apiVersion, kind }))
      .sort((a, b) => b.apiVersion.localeCompare(a.apiVersion));
    // Where policies name a kind in several versions, the one that sorts first is watched.
    const oneVersionEach = new Map(kinds.map((kind) => [kindKeyOf(kind), kind]));
    for (const kind of oneVersionEach.values()) cache.watchKind(kind, { switchVersion: true });
    this.enqueueAll();
  }

  onFederatedObjectChange(federated: FederatedObject, { isDeleted }: { isDeleted: boolean }): void {
    const { cache } = this.#hub;
    if (isGenerated(federated) || federated.spec.dataVersion) cache.watchKind(federated.spec.template);
    this.queue.add(refKey(templateRefOf(federated)), 'resync');
    for (const follower of this.#followers.updateLeader(objectKey(federated), isDeleted ? undefined : federated)) {
      const ref = parseRefKey(follower);
      // Nearly every Pod uses the default ServiceAccount, which is never propagated and so is not worth a watch.
      if (ref.kind === 'ServiceAccount' && ref.name === 'default') continue;
      cache.watchKind({ apiVersion: 'v1', kind: ref.kind });
      this.queue.add(follower);
    }
  }

  async #reconcile(key: string): Promise<void> {
    const { cache, client, events, runtime } = this.#hub;
    const given = cache.getByKey(key);
    // A source that the cache lacks may still exist. If it is gone, the garbage collector deletes its FederatedObject.
    if (!given) return;

    const existing = cache.getByKey<FederatedObject>(federatedKeyFor(refOf(given)));
    const own = existing && isGenerated(existing, given) ? existing : undefined;
    if (given.metadata.deletionTimestamp) {
      // With `kubectl delete --cascade=orphan`, the garbage collector is about to remove the FederatedObject's owner.
      if (given.metadata.finalizers?.includes('orphan')) return;
      return this.#unfederate(own ? withInheritedOrphaning(given, own, this.#followers.placementOf(key)) : given, own);
    }
    const now = client.clock.now();
    // A Job that has ended must not run again because its FederatedObject was deleted.
    const hasEnded =
      !existing && jobOutcomeOf(given) !== undefined && aggregatesStatus(given, cache.resourceOf(kindKeyOf(given)));
    if (hasEnded || this.#isCredential(given)) return this.#unfederate(given, own);
    const isEligible = !isNeverPropagated(given);
    const policy = isEligible
      ? matchingPolicies(cache.list<PropagationPolicy>(...PROPAGATION_POLICIES), given).at(-1)
      : undefined;
    const following = isEligible ? this.#followers.placementOf(key) : { clusters: [], orphanedIn: [] };
    if (!policy && !own && following.clusters.length + following.orphanedIn.length === 0)
      return this.#unfederate(given, undefined);
    if (existing?.metadata.deletionTimestamp) return;
    if (existing && refKey(templateRefOf(existing)) !== key)
      throw new TrueupError({
        code: 'AlreadyOwned',
        message: `${describeRef(refOf(existing))} already exists for another object, so this object cannot be propagated`,
      });
    if (!existing && now < this.#settledAt) return this.queue.addAfter(key, this.#settledAt - now);

    const source = await setFinalizer(this.#hub, given, true);
    const clusters = cache.clusters.map(toSchedulable);
    const placed = schedule(source, policy, clusters, existing, now);
    const overriding = matchingPolicies(cache.list<OverridePolicy>(...OVERRIDE_POLICIES), source);
    const wanted = asSerialized(
      generateFederatedObject(source, existing, { schedule: placed, following, overriding, clusters }),
    );
    const { held, changesAt = Infinity } = placed;
    if (changesAt < Infinity) this.queue.addAfter(key, changesAt - now);
    // The source was only a follower, and no leader needs it any more.
    if (!policy && placedClusters(wanted.spec).length === 0) return this.#unfederate(source, own);

    const resource = federatedResourceFor(source.metadata.namespace);
    const bookkeeper = bookkeepingManager(this.#hub.client, { cache: this.#hub.cache });
    if (!existing)
      await bookkeeper.create(resource, wanted).catch((error: unknown) => {
        // The cache lacks the object that holds the name. Until the watch catches up, retries must back off.
        throw error instanceof ConflictError ? new TrueupError(error.problems) : error;
      });
    else if (!equal(wanted, asSerialized(existing))) await bookkeeper.update(resource, existing, wanted);
    this.#followers.markStored(key, following);
    if (!held || held === existing?.metadata.annotations?.[HELD_ANNOTATION]) return;
    runtime.log.write('warn', 'placement held', { object: describeRef(refOf(source)), reason: held });
    events.record(source, 'Warning', 'PlacementHeld', `It stays where it is, since ${held}`);
  }

  /** One member's credentials must never reach another. */
  #isCredential(source: KubeObject): boolean {
    const { namespace, name } = source.metadata;
    const namesIt = ({ spec: { secretRef } }: ClusterObject): boolean =>
      secretRef.name === name && secretRef.namespace === namespace;
    return isSecret(source) && this.#hub.cache.clusters.some(namesIt);
  }

  /** Deletes the FederatedObject. Once that is gone, a later reconcile removes the source's finalizer. */
  async #unfederate(source: KubeObject, federated: FederatedObject | undefined): Promise<void> {
    if (!federated) {
      await setFinalizer(this.#hub, source, false);
      return;
    }
    const [resource, wanted] = [federatedResourceFor(source.metadata.namespace), withSourceOptions(source, federated)];
    const live = equal(wanted.metadata.annotations, federated.metadata.annotations)
      ? federated
      : await bookkeepingManager(this.#hub.client, { cache: this.#hub.cache }).update(resource, federated, wanted);
    if (live.metadata.deletionTimestamp) return;
    // A conflict over the status is retried. Any other change, such as a new placement, brings a new reconcile.
    const owns = (metadata: ObjectMeta): boolean => contentVersionOf(metadata) === contentVersionOf(live.metadata);
    const candidate = { ...candidateOf(resource, live), isBookkeeping: true } as const;
    const deletion = await bookkeepingManager(this.#hub.client, { cache: this.#hub.cache, owner: { owns } }).delete(
      candidate,
    );
    if (deletion.state === 'kept') throw keptError(candidate, deletion.reason);
  }
}

// Keeps a FederatedObject for each source that a policy selects, or that follows a workload.

import { describeRef, TrueupError } from '../../base/errors.ts';
import { ConflictError } from '../../engine/resource/children/types.ts';
import { create, store, withFinalizer } from '../../engine/resource/edit.ts';
import { hasStatus } from '../../kube/api-error.ts';
import type { Resource } from '../../kube/resource.ts';
import { Writer } from '../../kube/writer.ts';
import { equal } from '../../objects/data/values.ts';
import { kindKey, kindKeyOf, objectKey, parseRefKey, refKey, refOf } from '../../objects/identity.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { WorkQueue } from '../../runtime/work-queue.ts';
import { clustersIn, federatedKeyFor, federatedKindFor, isGenerated, subjectOf } from '../api/federated.ts';
import {
  CLUSTERS,
  FINALIZER,
  HELD_ANNOTATION,
  OVERRIDE_POLICIES,
  PROPAGATION_POLICIES,
  type ClusterObject,
  type Federated,
  type OverridePolicy,
  type PropagationPolicy,
} from '../api/types.ts';
import { takesStatus } from '../propagation/aggregate.ts';
import { outcomeOf } from '../propagation/runs.ts';
import { asStored, hubQueue, type Shared } from '../shared.ts';
import { isLocal, policiesAbout } from './choose.ts';
import { Followers } from './followers.ts';
import { generate, withLeadersWish, withOptionsOf } from './generate.ts';
import { schedule, standingOf } from './schedule.ts';

/** Policies are mostly applied together, and a Job that went out before its override could not be put right. */
const POLICIES_SETTLE = 300;

export class Federator {
  readonly #shared: Shared;
  readonly #queue: WorkQueue;
  readonly #followers: Followers;
  #settledAt = 0;

  constructor(shared: Shared) {
    this.#shared = shared;
    this.#followers = new Followers(shared.settings.controllerOrder);
    this.#queue = hubQueue(shared, 'sources', 16, (key) => this.#handle(key));
  }

  sourceChanged(key: string): void {
    this.#queue.add(key);
  }

  /** After a change to the policies or the clusters, or for a kind that has just been listed. */
  reconsider(kinds = this.#shared.cache.sourceKinds): void {
    for (const source of this.#shared.cache.all(...kinds)) this.#queue.add(objectKey(source), 'resync');
  }

  policiesChanged(): void {
    const { cache, client } = this.#shared;
    this.#settledAt = client.clock.now() + POLICIES_SETTLE;
    const selectors = cache.all<PropagationPolicy>(...PROPAGATION_POLICIES).flatMap(({ spec }) => spec.resources ?? []);
    const kinds = selectors.map(({ apiVersion = '', kind = '' }) => ({ apiVersion, kind }));
    const oneVersionEach = new Map(
      kinds
        .sort((a, b) => a.apiVersion.localeCompare(b.apiVersion))
        .reverse()
        .map((kind) => [kindKeyOf(kind), kind]),
    );
    for (const kind of oneVersionEach.values()) cache.want(kind, true);
    this.reconsider();
  }

  federatedChanged(now: Federated | undefined, before: Federated | undefined): void {
    const { cache } = this.#shared;
    const federated = (now ?? before) as Federated;
    if (isGenerated(federated) || federated.spec.dataVersion) cache.want(federated.spec.template);
    this.#queue.add(refKey(subjectOf(federated)), 'resync');
    for (const follower of this.#followers.note(objectKey(federated), now)) {
      const ref = parseRefKey(follower);
      // Nearly every Pod has it, and it is never propagated.
      if (ref.kind === 'ServiceAccount' && ref.name === 'default') continue;
      cache.want({ apiVersion: 'v1', kind: ref.kind });
      this.#queue.add(follower);
    }
  }

  untilIdle(): Promise<void> {
    return this.#queue.untilIdle();
  }

  async #handle(key: string): Promise<void> {
    const { cache } = this.#shared;
    const [source, ref] = [cache.at(key), parseRefKey(key)];
    // Only the garbage collector can be sure that a source has gone, and is not merely out of our sight.
    if (!source) return;
    const resource = cache.resourceOf(kindKey(ref)) as Resource;
    const existing = cache.at<Federated>(federatedKeyFor(ref));
    const own = existing && isGenerated(existing, source) ? existing : undefined;
    if (!source.metadata.deletionTimestamp) return this.#federate(resource, source, existing, own);
    // With `kubectl delete --cascade=orphan`, the garbage collector is about to set the FederatedObject free.
    if (source.metadata.finalizers?.includes('orphan')) return;
    if (!own) return this.#dissolve(resource, source, undefined);
    return this.#dissolve(resource, withLeadersWish(source, own, this.#followers.of(key)), own);
  }

  async #federate(
    resource: Resource,
    given: KubeObject,
    existing: Federated | undefined,
    own: Federated | undefined,
  ): Promise<void> {
    const { cache, client, events, runtime } = this.#shared;
    const [key, now] = [objectKey(given), client.clock.now()];
    // What has run to its end does not run again because its FederatedObject was deleted.
    const hasEnded = !existing && outcomeOf(given) !== undefined && takesStatus(given);
    if (hasEnded || this.#isCredential(given)) return this.#dissolve(resource, given, own);
    const isEligible = !isLocal(given);
    const policy = isEligible
      ? policiesAbout(cache.all<PropagationPolicy>(...PROPAGATION_POLICIES), given).at(-1)
      : undefined;
    const following = isEligible ? this.#followers.of(key) : { clusters: [], orphanedIn: [] };
    if (!policy && !own && following.clusters.length + following.orphanedIn.length === 0)
      return this.#dissolve(resource, given, undefined);
    if (existing?.metadata.deletionTimestamp) return;
    if (existing && refKey(subjectOf(existing)) !== key)
      throw new TrueupError(
        `${describeRef(refOf(existing))} is about another object, and has the name that this one needs`,
      );
    if (!existing && now < this.#settledAt) return this.#queue.addAfter(key, this.#settledAt - now);

    const source = given.metadata.finalizers?.includes(FINALIZER)
      ? given
      : await store(this.#shared, resource, withFinalizer(given, FINALIZER, true));
    const clusters = cache.all<ClusterObject>(CLUSTERS).map(standingOf);
    const placed = schedule(source, policy, clusters, existing, now);
    const overriding = policiesAbout(cache.all<OverridePolicy>(...OVERRIDE_POLICIES), source);
    const wanted = asStored(generate(source, existing, { schedule: placed, following, overriding, clusters }));
    const { held, changesAt = Infinity } = placed;
    if (changesAt < Infinity) this.#queue.addAfter(key, changesAt - now);
    // It was only following, and nothing needs it any more.
    if (!policy && clustersIn(wanted.spec).length === 0) return this.#dissolve(resource, source, own);

    const kind = federatedKindFor(source.metadata.namespace);
    if (!existing) await create(this.#shared, kind, wanted);
    else if (!equal(wanted, asStored(existing))) await store(this.#shared, kind, wanted);
    this.#followers.settled(key, following);
    if (!held || held === existing?.metadata.annotations?.[HELD_ANNOTATION]) return;
    runtime.log.write('warn', 'placement held', { object: describeRef(refOf(source)), reason: held });
    events.record(source, 'Warning', 'PlacementHeld', `It stays where it is, since ${held}`);
  }

  /** One member's credentials must never reach another. */
  #isCredential(source: KubeObject): boolean {
    const { namespace, name } = source.metadata;
    const namesIt = ({ spec: { secretRef } }: ClusterObject): boolean =>
      secretRef.name === name && secretRef.namespace === namespace;
    return isSecret(source) && this.#shared.cache.all<ClusterObject>(CLUSTERS).some(namesIt);
  }

  /** Deletes the FederatedObject, and once that has gone lets go of the source. */
  async #dissolve(resource: Resource, source: KubeObject, federated: Federated | undefined): Promise<void> {
    const { client, cache } = this.#shared;
    if (!federated) {
      if (source.metadata.finalizers?.includes(FINALIZER))
        await store(this.#shared, resource, withFinalizer(source, FINALIZER, false));
      return;
    }
    const [kind, wanted] = [federatedKindFor(source.metadata.namespace), withOptionsOf(source, federated)];
    const current = equal(wanted.metadata.annotations, federated.metadata.annotations)
      ? federated
      : await store(this.#shared, kind, wanted);
    if (current.metadata.deletionTimestamp) return;
    const remains = await new Writer(client).startDeleting(kind, current.metadata).catch((error: unknown) => {
      throw hasStatus(error, 409) ? new ConflictError() : error;
    });
    if (remains) cache.assume(kind, remains);
  }
}

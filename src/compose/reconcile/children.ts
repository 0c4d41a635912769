// Makes a parent's children match what its hook wants. One child's failure stops its dependants, and nothing else.

import { getOrSet } from '../../base/collections.ts';
import { describeRef, problemsOf, TrueupError, type ObjectRef } from '../../base/errors.ts';
import { findCycle } from '../../base/graph.ts';
import {
  buildGraph,
  candidateOf,
  ConflictError,
  contentVersionOf,
  dependsOnTargets,
  executeGraph,
  isMarkedKeep,
  isMarkedProtected,
  namespaceKey,
  ResourceManager,
  targetFinder,
  type ChildInput,
  type GraphNode,
  type LiveObject,
} from '../../engine/index.ts';
import type { Resource } from '../../kube/resource.ts';
import { controllerOf, isBuiltInGroup, isContainer, kindKey, parseRefKey, refOf } from '../../objects/identity.ts';
import { hasReadiness, readinessOf } from '../../objects/readiness/readiness.ts';
import { scrubberFor } from '../../objects/redact.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import { ALLOW_DATA_LOSS_ANNOTATION } from '../definition.ts';
import { claimTest } from './claim.ts';
import type { ParentSync } from './context.ts';
import type { DesiredChild } from './desired.ts';

/** Milliseconds until the next sync after a conflict, by when the informer should have caught up. */
export const REQUEUE_AFTER_CONFLICT = 20;
/** How long a new custom resource gets to show a status, before it counts as a kind that has none. */
const FIRST_STATUS_TIMEOUT = 3000;
const RECHECK_KEPT = { first: 1000, longest: 60_000 };
const DATA_LOSS_HINT = `delete it yourself, or allow data loss for its kind: with allowDataLoss in TypeScript, or by annotating the controller ${ALLOW_DATA_LOSS_ANNOTATION}`;

function dependenciesOf({ metadata }: KubeObject): string[] {
  return dependsOnTargets(metadata.annotations?.[DEPENDS_ON_ANNOTATION]);
}

/** Whoever marked a child expects it to stay, so that is not reported. */
function isMarkedToStay({ metadata }: KubeObject): boolean {
  return isMarkedKeep(metadata) || isMarkedProtected(metadata);
}

export function childInput(
  { parent, state }: ParentSync,
  desired: DesiredChild,
  live: KubeObject | undefined,
): ChildInput {
  return { desired, live, owner: parent, recreates: desired.method.endsWith('Recreate'), dryRuns: state.dryRuns };
}

export class ChildReconciler {
  readonly #sync: ParentSync;
  readonly #desired: ReadonlyMap<string, DesiredChild>;
  /** By `allowDataLoss`. */
  readonly #managers = new Map<boolean, ResourceManager>();
  readonly #protectionPollInterval: number;
  /** The live state of the children that need no further write. */
  readonly #upToDate = new Map<string, KubeObject>();

  constructor(sync: ParentSync, desired: ReadonlyMap<string, DesiredChild>) {
    this.#sync = sync;
    this.#desired = desired;
    this.#protectionPollInterval = sync.context.namespaces.pollInterval;
  }

  async run({ mayDelete }: { mayDelete: boolean }): Promise<void> {
    const { observed, hotLoops, writes } = this.#sync;
    const dropped = mayDelete ? [...observed.values()].filter(({ key }) => !this.#desired.has(key)) : [];
    const swaps =
      dropped.some(({ object }) => !object.metadata.deletionTimestamp) &&
      [...this.#desired.keys()].some((key) => !observed.has(key));
    const swapped = swaps ? hotLoops.permitSwap() : undefined;
    if (swaps && !swapped) return;
    await this.#deleteUnwanted(dropped.filter(({ object }) => !isMarkedToStay(object)));
    await this.#writeDesired();
    if (writes.some(({ action }) => action === 'create')) swapped?.();
  }

  async #deleteUnwanted(unwanted: readonly LiveObject[]): Promise<void> {
    if (unwanted.length === 0) return;
    const find = targetFinder(unwanted.map(({ object }) => refOf(object)));
    const nodes = unwanted.map(({ key, object }) => ({
      key,
      kind: '',
      namespace: '',
      needs: dependenciesOf(object).flatMap((target) => find(target, refOf(object))),
    }));
    // A child outlasts its dependants. Their deletion brings the sync that deletes it.
    const needed = new Set(findCycle(nodes) ? [] : nodes.flatMap(({ needs }) => needs));
    const due = unwanted.filter(({ key, object }) => !needed.has(key) && !object.metadata.deletionTimestamp);
    // Namespaces and CRDs go last, or the guard would keep them for the unwanted children that are still in them.
    for (const containers of [false, true]) {
      const batch = due.filter(({ resource }) => isContainer(kindKey(resource)) === containers);
      await Promise.all(batch.map((child) => this.#attempt(child, () => this.#delete(child, 'delete', []))));
    }
  }

  async #writeDesired(): Promise<void> {
    const [desired, { observed, rawProblems }] = [this.#desired, this.#sync];
    const awaited = this.#resolveDependencies();
    const nodes = [...desired.values()].map(({ key, resource, ref: { namespace } }): GraphNode => {
      return { key, kind: kindKey(resource), namespace, needs: [namespaceKey(namespace), ...(awaited.get(key) ?? [])] };
    });
    const cycle = awaited.size > 0 ? findCycle(nodes) : undefined;
    if (cycle)
      rawProblems.push({
        code: 'InvalidHookResponse',
        message: `the dependencies form a cycle: ${cycle.map((key) => describeRef(parseRefKey(key))).join(' -> ')}`,
      });
    await executeGraph(buildGraph(nodes), async (key, blocker) => {
      const child = desired.get(key);
      if (!child) return true;
      rawProblems.push(...child.problems);
      if (child.problems.length > 0 || blocker || awaited.get(key)?.some((other) => !this.#isReady(other)))
        return false;
      return this.#attempt(child, () => this.#write(child, observed.get(key)?.object));
    });
  }

  /** The keys that each child depends on. A target that is not found stands for itself, and so is never ready. */
  #resolveDependencies(): Map<string, string[]> {
    const children = [...this.#desired.values()];
    const dependants = children.filter(({ object, problems }) => !problems.length && dependenciesOf(object).length);
    const find = targetFinder(dependants.length > 0 ? children.map(({ ref }) => ref) : []);
    const resolve = (target: string, object: ObjectRef): string => {
      const [found, ...others] = find(target, object);
      if (found && others.length === 0) return found;
      this.#sync.rawProblems.push({
        code: 'InvalidHookResponse',
        object,
        message: `depends on ${target}, which ${found ? 'could be more than one child' : 'is not a child'}`,
      });
      return target;
    };
    return new Map(
      dependants.map(({ key, ref, object }) => [key, dependenciesOf(object).map((target) => resolve(target, ref))]),
    );
  }

  #isReady(key: string): boolean {
    const [object, resource] = [this.#upToDate.get(key), this.#desired.get(key)?.resource];
    if (!object || !resource) return false;
    if (resource.hasStatus && !isBuiltInGroup(resource.group) && object.status === undefined) {
      const age = this.#sync.context.client.clock.now() - Date.parse(object.metadata.creationTimestamp ?? '');
      if (Math.abs(age) < FIRST_STATUS_TIMEOUT) {
        this.#sync.requeueAfter(FIRST_STATUS_TIMEOUT / 3);
        return false;
      }
    }
    if (!hasReadiness(resource)) return true;
    const { state, suspended } = readinessOf(object);
    // What depends on a Job needs it to have run.
    return state === 'ready' && !(suspended && kindKey(resource) === 'Job.batch');
  }

  async #write(child: DesiredChild, live: KubeObject | undefined): Promise<void> {
    const { context, hotLoops, writes, rawWarnings } = this.#sync;
    const { key, ref, resource, method } = child;
    const input = childInput(this.#sync, child, live);
    if (live?.metadata.deletionTimestamp) return;
    if (!live) this.#checkNameIsFree(child);
    else if (method === 'OnDelete' || (input.recreates ? isMarkedToStay(live) : isMarkedProtected(live.metadata)))
      return void this.#upToDate.set(key, live);

    const manager = this.#managerFor(resource);
    const step = await manager.diff(context.strategy, input);
    if (live && (step.action === 'unchanged' || (await this.#isProtected(manager, live))))
      return void this.#upToDate.set(key, live);
    if (live && step.action === 'replace') return this.#delete({ key, resource, object: live }, 'replace', step.fields);

    const fields = step.fields.length > 0 ? step.fields : (step.staleLastApplied ?? []);
    const write = { action: live ? 'update' : 'create', object: ref, fields } as const;
    const written = hotLoops.permitChild(write);
    if (!written) return;
    const applied = await manager.apply(context.strategy, step);
    if ('protectedBy' in applied || !applied.response) return;
    const { body } = applied.response;
    written();
    this.#upToDate.set(key, body);
    writes.push(write);
    const { warnings } = applied.response;
    for (const message of warnings.length > 0 ? warnings.map(scrubberFor([body])) : [])
      rawWarnings.push({ code: 'ServerWarning', object: ref, message });
  }

  #checkNameIsFree({ key, ref, resource }: DesiredChild): void {
    const { parent, context, nameConflicts } = this.#sync;
    const holder = context.cache.get(resource, ref);
    if (!holder) return;
    const controller = controllerOf(holder.metadata);
    const isNamesake = controller?.kind === parent.kind && controller.name === parent.metadata.name;
    const owner = controller && `${isNamesake ? 'an earlier ' : ''}${controller.kind} ${controller.name}`;
    nameConflicts.push(key);
    throw new TrueupError({
      code: 'AlreadyOwned',
      message: `cannot be created, since an object with that name exists and belongs to ${owner ?? 'something else'}`,
    });
  }

  /** A child that is replaced is only deleted here. The sync that sees it gone creates it again. */
  async #delete(child: LiveObject, action: 'delete' | 'replace', fields: readonly string[]): Promise<void> {
    const { parent, state, hotLoops, writes, context } = this.#sync;
    const { clock } = context.client;
    const { resource, object } = child;
    const manager = this.#managerFor(resource);
    const write = { action, object: refOf(object), fields };
    if (await this.#isProtected(manager, object)) return;

    // The guard lists a whole namespace or cluster, and a parent with a kept child is synced again and again. So while
    // neither changes, a refusal stands for about as long as the child has been kept so far.
    const version = `${parent.metadata.generation} ${contentVersionOf(object.metadata)}`;
    let kept = state.kept.get(object.metadata.uid);
    if (kept?.version !== version || kept.recheckAt <= clock.now()) {
      const written = hotLoops.permitChild(write);
      if (!written) return;
      const deletion = await manager.delete(candidateOf(resource, object));
      if (deletion.state === 'disowned') return;
      if (deletion.state !== 'kept') {
        written();
        return void writes.push(write);
      }
      const since = kept?.version === version ? kept.since : clock.now();
      const pause = Math.min(Math.max(clock.now() - since, RECHECK_KEPT.first), RECHECK_KEPT.longest);
      kept = { reason: deletion.reason, version, since, recheckAt: clock.now() + pause };
      state.kept.set(object.metadata.uid, kept);
    }
    this.#sync.requeueAfter(kept.recheckAt - clock.now());
    const { code, message } = kept.reason;
    throw new TrueupError({
      code: 'Kept',
      message: `${action === 'replace' ? 'needs replacing' : 'is not wanted'}, but is kept: ${message}`,
      ...(code === 'DataLoss' && { hint: DATA_LOSS_HINT }),
    });
  }

  async #isProtected(manager: ResourceManager, live: KubeObject): Promise<boolean> {
    const object = refOf(live);
    const reason = await manager.whyProtected(object, live.metadata);
    if (!reason) return false;
    this.#sync.rawWarnings.push({ code: reason.code, object, message: `is left as it is, since ${reason.message}` });
    this.#sync.requeueAfter(this.#protectionPollInterval);
    return true;
  }

  #managerFor(resource: Resource): ResourceManager {
    const { client, cache, dependents, namespaces, children: rules } = this.#sync.context;
    const { parent, observed, queuedAt } = this.#sync;
    const allowDataLoss = rules.some((rule) => rule.allowDataLoss && kindKey(rule.resource) === kindKey(resource));
    // A child that is relabelled just as it is being deleted is released by the next sync, and must be spared.
    const owns = (metadata: ObjectMeta) =>
      controllerOf(metadata)?.uid === parent.metadata.uid && claimTest(this.#sync)(metadata);
    const create = () =>
      new ResourceManager(client, {
        policy: { allowDataLoss },
        owner: { owns },
        staying: this.#desired,
        namespaces: namespaces.of(Array.from(observed.values(), ({ object }) => object)),
        cache,
        dependents: { cache: dependents, queuedAt },
      });
    return getOrSet(this.#managers, allowDataLoss, create);
  }

  /** Returns whether the task succeeded. */
  async #attempt({ resource, object }: LiveObject, task: () => Promise<void>): Promise<boolean> {
    const { client, cache } = this.#sync.context;
    try {
      await task();
      return true;
    } catch (error) {
      const ref = refOf(object);
      if (error instanceof ConflictError) {
        // The watch may be far behind, and the next sync would then meet the same conflict.
        const newer = await client.get(resource, ref).catch(() => undefined);
        if (newer) cache.assume(resource, newer);
        this.#sync.requeueAfter(REQUEUE_AFTER_CONFLICT);
      } else {
        this.#sync.rawProblems.push(...problemsOf(error).map((problem) => ({ object: ref, ...problem })));
      }
      return false;
    }
  }
}

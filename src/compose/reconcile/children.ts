// Makes a parent's children match what its hook wants. One child's failure stops its dependants, and nothing else.

import { getOrSet } from '../../base/collections.ts';
import { describeRef, problemsOf, TrueupError, type ObjectRef, type Problem } from '../../base/errors.ts';
import { findCycle } from '../../base/graph.ts';
import { dependsOnTargets, namespaceKey, targetFinder } from '../../engine/desired/dependencies.ts';
import { executeGraph } from '../../engine/desired/execute-graph.ts';
import { buildGraph, isContainer, type GraphNode } from '../../engine/desired/order.ts';
import { isMarkedKeep } from '../../engine/guards/keep.ts';
import { isMarkedProtected } from '../../engine/guards/protection.ts';
import { candidateOf, type LiveObject } from '../../engine/model/live-object.ts';
import { ConflictError } from '../../engine/model/rejections.ts';
import { ResourceManager } from '../../engine/resource/manager.ts';
import type { Resource } from '../../kube/resource.ts';
import { controllerOf, isBuiltInGroup, kindKey, parseRefKey, refOf } from '../../objects/identity.ts';
import { hasReadiness, readinessOf } from '../../objects/readiness/readiness.ts';
import { scrubberFor } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';
import { ALLOW_DATA_LOSS_ANNOTATION } from '../definition.ts';
import type { ParentState, ReconcileContext } from './context.ts';
import type { DesiredChild } from './desired.ts';
import type { ChildWrite, HotLoopDetector } from './hot-loops.ts';

export interface ChildrenRequest {
  readonly parent: KubeObject;
  readonly state: ParentState;
  readonly observed: ReadonlyMap<string, LiveObject>;
  readonly desired: ReadonlyMap<string, DesiredChild>;

  readonly hotLoops: HotLoopDetector;
}

/** Filled in as the children are reconciled. */
export interface ChildrenResult {
  readonly writes: ChildWrite[];
  readonly problems: Problem[];
  readonly warnings: Problem[];
  /** The keys of desired children whose name is taken by somebody else's object. */
  readonly nameConflicts: string[];
  /** Milliseconds after which the parent must be synced again, since no watch event may announce the need. */
  requeueAfter: number;
}

/** Milliseconds until the next sync after a conflict, by when the informer should have caught up. */
export const REQUEUE_AFTER_CONFLICT = 20;
/** How long a new custom resource gets to show a status, before it counts as a kind that has none. */
const FIRST_STATUS_TIMEOUT = 3000;
const DATA_LOSS_HINT = `delete it yourself, or allow data loss for its kind: with allowDataLoss in TypeScript, or by annotating the controller ${ALLOW_DATA_LOSS_ANNOTATION}`;

function dependenciesOf({ metadata }: KubeObject): string[] {
  return dependsOnTargets(metadata.annotations?.[DEPENDS_ON_ANNOTATION]);
}

/** Whoever marked a child expects it to stay, so that is not reported. */
function isMarkedToStay({ metadata }: KubeObject): boolean {
  return isMarkedKeep(metadata) || isMarkedProtected(metadata);
}

export class ChildReconciler {
  readonly #context: ReconcileContext;
  readonly #request: ChildrenRequest;
  readonly #result: ChildrenResult;
  /** By `allowDataLoss`. */
  readonly #managers = new Map<boolean, ResourceManager>();
  readonly #protectionPollInterval: number;
  /** The live state of the children that need no further write. */
  readonly #upToDate = new Map<string, KubeObject>();

  constructor(context: ReconcileContext, request: ChildrenRequest, result: ChildrenResult) {
    this.#context = context;
    this.#request = request;
    this.#result = result;
    this.#protectionPollInterval = context.namespaces.pollInterval;
  }

  async deleteUnwanted(): Promise<void> {
    const { observed, desired } = this.#request;
    const unwanted = [...observed.values()].filter(({ key, object }) => !desired.has(key) && !isMarkedToStay(object));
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

  async writeDesired(): Promise<void> {
    const { desired, observed } = this.#request;
    const awaited = this.#resolveDependencies();
    const nodes = [...desired.values()].map(({ key, resource, ref: { namespace } }): GraphNode => {
      return { key, kind: kindKey(resource), namespace, needs: [namespaceKey(namespace), ...(awaited.get(key) ?? [])] };
    });
    const cycle = awaited.size > 0 ? findCycle(nodes) : undefined;
    if (cycle)
      this.#result.problems.push({
        code: 'InvalidHookResponse',
        message: `the dependencies form a cycle: ${cycle.map((key) => describeRef(parseRefKey(key))).join(' -> ')}`,
      });
    await executeGraph(buildGraph(nodes), async (key, blocker) => {
      const child = desired.get(key);
      if (!child) return true;
      if (child.problems) this.#result.problems.push(...child.problems);
      if (child.problems || blocker || !(awaited.get(key) ?? []).every((other) => this.#isReady(other))) return false;
      return this.#attempt(child, () => this.#write(child, observed.get(key)?.object));
    });
  }

  /** The keys that each child depends on. A target that is not found stands for itself, and so is never ready. */
  #resolveDependencies(): Map<string, string[]> {
    const children = [...this.#request.desired.values()];
    const dependants = children.filter(({ object, problems }) => !problems && dependenciesOf(object).length > 0);
    const find = targetFinder(dependants.length > 0 ? children.map(({ ref }) => ref) : []);
    const resolve = (target: string, object: ObjectRef): string => {
      const [found, ...others] = find(target, object);
      if (found && others.length === 0) return found;
      this.#result.problems.push({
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
    const [object, resource] = [this.#upToDate.get(key), this.#request.desired.get(key)?.resource];
    if (!object || !resource) return false;
    if (resource.hasStatus && !isBuiltInGroup(resource.group) && object.status === undefined) {
      const age = this.#context.client.clock.now() - Date.parse(object.metadata.creationTimestamp ?? '');
      if (Math.abs(age) < FIRST_STATUS_TIMEOUT) {
        this.#requeueAfter(FIRST_STATUS_TIMEOUT / 3);
        return false;
      }
    }
    return !hasReadiness(resource) || readinessOf(object).state === 'ready';
  }

  async #write(child: DesiredChild, live: KubeObject | undefined): Promise<void> {
    const { parent, state, hotLoops } = this.#request;
    const { strategy } = this.#context;
    const { key, ref, resource, update } = child;
    if (live?.metadata.deletionTimestamp) return;
    if (!live) this.#checkNameIsFree(child);
    else if (update === 'never' || (update === 'recreate' ? isMarkedToStay(live) : isMarkedProtected(live.metadata)))
      return void this.#upToDate.set(key, live);

    const manager = this.#managerFor(resource);
    const input = { desired: child, live, owner: parent, recreates: update === 'recreate', dryRuns: state.dryRuns };
    const step = await manager.diff(strategy, input);
    if (live && (step.action === 'unchanged' || (await this.#isProtected(manager, live))))
      return void this.#upToDate.set(key, live);
    if (live && step.action === 'replace') return this.#delete({ key, resource, object: live }, 'replace', step.fields);

    const fields = step.fields.length > 0 ? step.fields : (step.staleLastApplied ?? []);
    const write = { action: live ? 'update' : 'create', object: ref, fields } as const;
    const written = hotLoops.permitChild(write);
    if (!written) return;
    const applied = await manager.apply(strategy, step);
    if ('protectedBy' in applied || !applied.response) return;
    const { body, warnings } = applied.response;
    written();
    this.#upToDate.set(key, body);
    this.#result.writes.push(write);
    for (const warning of warnings)
      this.#result.warnings.push({ code: 'ServerWarning', object: ref, message: scrubberFor([body])(warning) });
  }

  #checkNameIsFree({ key, ref, resource }: DesiredChild): void {
    const { parent } = this.#request;
    const holder = this.#context.cache.get(resource, ref);
    if (!holder) return;
    const controller = controllerOf(holder.metadata);
    const isNamesake = controller?.kind === parent.kind && controller.name === parent.metadata.name;
    const owner = controller && `${isNamesake ? 'an earlier ' : ''}${controller.kind} ${controller.name}`;
    this.#result.nameConflicts.push(key);
    throw new TrueupError({
      code: 'AlreadyOwned',
      message: `cannot be created, since one of that name exists and belongs to ${owner ?? 'something else'}`,
    });
  }

  /** A child that is replaced is only deleted here. The sync that sees it gone creates it again. */
  async #delete(child: LiveObject, action: 'delete' | 'replace', fields: readonly string[]): Promise<void> {
    const { parent, state, hotLoops } = this.#request;
    const { clock } = this.#context.client;
    const { resource, object } = child;
    const manager = this.#managerFor(resource);
    const write = { action, object: refOf(object), fields };
    if (await this.#isProtected(manager, object)) return;

    let kept = state.kept.get(parent, object, clock.now());
    if (!kept) {
      const written = hotLoops.permitChild(write);
      if (!written) return;
      const deletion = await manager.delete(candidateOf(resource, object));
      if (deletion.state === 'disowned') return;
      if (deletion.state !== 'kept') {
        written();
        return void this.#result.writes.push(write);
      }
      kept = state.kept.set(parent, object, deletion.reason, clock.now());
    }
    this.#requeueAfter(kept.recheckAt - clock.now());
    const { code, message } = kept.reason;
    throw new TrueupError({
      code: 'ChildKept',
      message:
        action === 'replace' ? `needs replacing, but is kept: ${message}` : `is not wanted, but is kept: ${message}`,
      ...(code === 'DataLoss' && { hint: DATA_LOSS_HINT }),
    });
  }

  async #isProtected(manager: ResourceManager, live: KubeObject): Promise<boolean> {
    const object = refOf(live);
    const reason = await manager.whyProtected(object, live.metadata);
    if (!reason) return false;
    this.#result.warnings.push({ code: reason.code, object, message: `is left as it is, since ${reason.message}` });
    this.#requeueAfter(this.#protectionPollInterval);
    return true;
  }

  #managerFor(resource: Resource): ResourceManager {
    const { client, cache, dependents, namespaces, children: rules } = this.#context;
    const { parent, observed, desired } = this.#request;
    const allowDataLoss = rules.some((rule) => rule.allowDataLoss && kindKey(rule.resource) === kindKey(resource));
    const create = (): ResourceManager =>
      new ResourceManager(client, {
        policy: { allowDataLoss },
        owner: { owns: (metadata) => controllerOf(metadata)?.uid === parent.metadata.uid },
        staying: desired,
        namespaces: namespaces.of(Array.from(observed.values(), ({ object }) => object)),
        cache,
        dependents,
      });
    return getOrSet(this.#managers, allowDataLoss, create);
  }

  /** Returns whether the task succeeded. */
  async #attempt({ resource, object }: LiveObject, task: () => Promise<void>): Promise<boolean> {
    const { client, cache } = this.#context;
    try {
      await task();
      return true;
    } catch (error) {
      const ref = refOf(object);
      if (error instanceof ConflictError) {
        // The watch may be far behind, and the next sync would then meet the same conflict.
        const newer = await client.get(resource, ref).catch(() => undefined);
        if (newer) cache.assume(resource, newer);
        this.#requeueAfter(REQUEUE_AFTER_CONFLICT);
      } else {
        this.#result.problems.push(...problemsOf(error).map((problem) => ({ object: ref, ...problem })));
      }
      return false;
    }
  }

  #requeueAfter(delay: number): void {
    this.#result.requeueAfter = Math.min(this.#result.requeueAfter, delay);
  }
}

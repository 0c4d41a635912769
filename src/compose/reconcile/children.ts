// Makes an owner's children match what is desired. One child's failure stops its dependants, and nothing else.

import { describeRef, problemsOf, TrueupError, type ObjectRef, type Problem } from '../../base/errors.ts';
import { dependsOnTargets, namespaceKey, targetFinder } from '../../engine/desired/dependencies.ts';
import { executeGraph } from '../../engine/desired/execute-graph.ts';
import { buildGraph, findCycle, type GraphNode } from '../../engine/desired/order.ts';
import { isMarkedProtected, isSpared } from '../../engine/guards/protection.ts';
import { ConflictError, explainRejection } from '../../engine/model/rejections.ts';
import {
  AFTER_CONFLICT,
  type Answer,
  type ChildStrategy,
  type DesiredChild,
  type ObservedChild,
  type OwnerScope,
} from '../../engine/resource/children/types.ts';
import { proveValid } from '../../engine/resource/server-side/replacement.ts';
import { ApiError, hasStatus } from '../../kube/api-error.ts';
import { Writer } from '../../kube/writer.ts';
import { controllerOf, isBuiltInGroup, kindKey, parseRefKey, refOf } from '../../objects/identity.ts';
import { hasReadiness, readinessOf } from '../../objects/readiness/readiness.ts';
import { scrubberFor } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DEPENDS_ON_ANNOTATION } from '../../objects/well-known.ts';

export interface ChildWrite {
  readonly action: 'create' | 'update' | 'replace' | 'delete';
  readonly object: ObjectRef;
  readonly fields: readonly string[];
}

export interface ChildrenRequest {
  readonly family: OwnerScope;
  readonly strategy: ChildStrategy;
  readonly observed: ReadonlyMap<string, ObservedChild>;
  readonly desired: ReadonlyMap<string, DesiredChild>;
  readonly mayDelete: boolean;
  /** Has the last word on each write. */
  readonly permit: (write: ChildWrite) => boolean;
}

export interface ChildrenResult {
  readonly writes: ChildWrite[];
  readonly problems: Problem[];
  readonly warnings: Problem[];
  /** The keys of wanted children whose name is taken by an object that is not ours. */
  readonly nameConflicts: string[];
  /** Milliseconds after which another look is due, though no change may announce it. */
  requeueAfter: number;
}

/** How long a new custom resource gets to show a status, before it counts as a kind that has none. */
const FIRST_STATUS = 3000;

export async function reconcileChildren(reconciling: ChildrenRequest): Promise<ChildrenResult> {
  const run = new ChildReconciler(reconciling);
  if (reconciling.mayDelete) await run.deleteUnwanted();
  await run.writeWanted();
  return run.result;
}

function namedBy({ metadata }: KubeObject): string[] {
  return dependsOnTargets(metadata.annotations?.[DEPENDS_ON_ANNOTATION]);
}

class ChildReconciler {
  readonly result: ChildrenResult = {
    writes: [],
    problems: [],
    warnings: [],
    nameConflicts: [],
    requeueAfter: Infinity,
  };
  readonly #task: ChildrenRequest;
  /** The children that are as desired, as they now stand. */
  readonly #current = new Map<string, KubeObject>();

  constructor(task: ChildrenRequest) {
    this.#task = task;
  }

  async deleteUnwanted(): Promise<void> {
    const { observed, desired } = this.#task;
    const unwanted = [...observed].filter(([key, { object }]) => !desired.has(key) && !isSpared(object));
    if (unwanted.length === 0) return;
    const find = targetFinder(unwanted.map(([, { object }]) => refOf(object)));
    const nodes = unwanted.map(([key, { object }]) => ({
      key,
      kind: '',
      namespace: '',
      needs: namedBy(object).flatMap((target) => find(target, refOf(object))),
    }));
    // Each goes once its dependants are gone, which brings another look.
    const needed = new Set(findCycle(nodes) ? [] : nodes.flatMap(({ needs }) => needs));
    const due = unwanted.filter(([key, { object }]) => !needed.has(key) && !object.metadata.deletionTimestamp);
    await Promise.all(
      due.map(([, child]) => this.#attempt(child.object, undefined, () => this.#delete(child, 'delete', []))),
    );
  }

  async writeWanted(): Promise<void> {
    const { desired, observed } = this.#task;
    const awaited = this.#dependencies();
    const nodes = [...desired.values()].map(({ key, resource, object }): GraphNode => {
      const { namespace = '' } = object.metadata;
      return { key, kind: kindKey(resource), namespace, needs: [namespaceKey(namespace), ...(awaited.get(key) ?? [])] };
    });
    const cycle = awaited.size > 0 ? findCycle(nodes) : undefined;
    if (cycle)
      this.result.problems.push({
        message: `the dependencies form a cycle: ${cycle.map((key) => describeRef(parseRefKey(key))).join(' -> ')}`,
      });
    await executeGraph(buildGraph(nodes), async (key, blocker) => {
      const child = desired.get(key);
      if (!child) return true;
      const live = observed.get(key)?.object;
      if (child.problems) this.result.problems.push(...child.problems);
      if (child.problems || blocker || !(awaited.get(key) ?? []).every((other) => this.#isReady(other))) return false;
      return this.#attempt(child.object, live, () => (live ? this.#keepInStep(child, live) : this.#create(child)));
    });
  }

  /** A target that cannot be found stands for itself, and so is never ready. */
  #dependencies(): Map<string, string[]> {
    const dependants = [...this.#task.desired.values()].filter(
      ({ object, problems }) => !problems && namedBy(object).length > 0,
    );
    const find = targetFinder(dependants.length > 0 ? [...this.#task.desired.keys()].map(parseRefKey) : []);
    const resolve = (target: string, object: ObjectRef): string => {
      const [found, ...others] = find(target, object);
      if (found && others.length === 0) return found;
      this.result.problems.push({
        object,
        message: `depends on ${target}, which ${found ? 'could be more than one child' : 'is not a child'}`,
      });
      return target;
    };
    return new Map(
      dependants.map(({ key, object }) => [key, namedBy(object).map((target) => resolve(target, refOf(object)))]),
    );
  }

  #isReady(key: string): boolean {
    const [object, resource] = [this.#current.get(key), this.#task.desired.get(key)?.resource];
    if (!object || !resource) return false;
    if (resource.hasStatus && !isBuiltInGroup(resource.group) && object.status === undefined) {
      const age = this.#task.family.client.clock.now() - Date.parse(object.metadata.creationTimestamp ?? '');
      if (Math.abs(age) < FIRST_STATUS) return this.#requeue(FIRST_STATUS / 3);
    }
    return !hasReadiness(resource) || readinessOf(object).state === 'ready';
  }

  async #create(child: DesiredChild): Promise<void> {
    const { family, strategy } = this.#task;
    const { key, resource, object } = child;
    const holder = family.cache.get(resource, object.metadata);
    if (holder) {
      const controller = controllerOf(holder.metadata);
      const isNamesake = controller?.kind === family.owner.kind && controller.name === family.owner.metadata.name;
      const whose = controller
        ? `${isNamesake ? 'an earlier ' : ''}${controller.kind} ${controller.name}`
        : 'something else';
      this.result.nameConflicts.push(key);
      throw new TrueupError(`cannot be created, since one of that name exists and belongs to ${whose}`);
    }
    await this.#write(child, 'create', [], () => strategy.create(family, child));
  }

  async #keepInStep(child: DesiredChild, live: KubeObject): Promise<void> {
    const { family, strategy } = this.#task;
    const { key, resource, update } = child;
    if (live.metadata.deletionTimestamp) return;
    const isLeftAlone =
      update === 'never' || (update === 'recreate' ? isSpared(live) : isMarkedProtected(live.metadata));
    const { fields, unrecorded } = isLeftAlone
      ? { fields: [], unrecorded: undefined }
      : await strategy.compare(family, child, live, update === 'recreate');
    if (fields.length === 0 && !unrecorded) {
      this.#current.set(key, live);
    } else if (fields.length === 0 || update === 'in-place') {
      await this.#write(child, 'update', fields.length > 0 ? fields : (unrecorded ?? []), () =>
        strategy.update(family, child, live, fields.length === 0),
      );
    } else {
      await this.#delete({ resource, object: live }, 'replace', fields, () =>
        proveValid(family.client, resource, strategy.creationOf(family, child), live, 'Ignore'),
      );
    }
  }

  async #write(
    { key, resource, object }: DesiredChild,
    action: ChildWrite['action'],
    fields: readonly string[],
    send: () => Promise<Answer>,
  ): Promise<void> {
    const { family, permit } = this.#task;
    const write = { action, object: refOf(object), fields };
    if (!permit(write)) return;
    const { body, warnings } = await send().catch(async (error: unknown) => {
      if (!hasStatus(error, 409, ...(action === 'update' ? [404] : []))) throw error;
      const newer = await family.client.get(resource, object.metadata);
      if (newer) family.cache.assume(resource, newer);
      throw new ConflictError();
    });
    family.cache.assume(resource, body);
    this.#current.set(key, body);
    this.result.writes.push(write);
    this.result.warnings.push(
      ...warnings.map((warning) => ({ object: write.object, message: scrubberFor([body])(warning) })),
    );
  }

  async #delete(
    { resource, object }: ObservedChild,
    action: 'delete' | 'replace',
    fields: readonly string[],
    prove?: () => Promise<void>,
  ): Promise<void> {
    const { family, permit } = this.#task;
    const write = { action, object: refOf(object), fields };
    if (!permit(write)) return;
    await prove?.();
    // With the version too, so that one which has just been released or marked to keep is spared.
    const remains = await new Writer(family.client).startDeleting(resource, object.metadata).catch((error: unknown) => {
      throw hasStatus(error, 409) ? new ConflictError() : error;
    });
    if (remains) family.cache.assume(resource, remains);
    else family.cache.assumeDeleted(resource, object.metadata);
    this.result.writes.push(write);
  }

  async #attempt(object: KubeObject, live: KubeObject | undefined, task: () => Promise<void>): Promise<boolean> {
    try {
      await task();
      return true;
    } catch (error) {
      if (error instanceof ConflictError) return this.#requeue(AFTER_CONFLICT);
      const problems = error instanceof ApiError ? explainRejection(error, object, undefined, live) : problemsOf(error);
      this.result.problems.push(...problems.map((problem) => ({ object: refOf(object), ...problem })));
      return false;
    }
  }

  #requeue(delay: number): false {
    this.result.requeueAfter = Math.min(this.result.requeueAfter, delay);
    return false;
  }
}

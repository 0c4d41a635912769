// The first half of a run: every create and update, in the order of the graph.

import { inBackground } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import { stringAt } from '../../objects/data/values.ts';
import { CRD, parseRefKey } from '../../objects/identity.ts';
import { executeGraph } from '../desired/execute-graph.ts';
import { withResource } from '../desired/resolve.ts';
import { servedVersionsOf } from '../desired/unserved-kinds.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { describeGroup, type HookGroup } from '../model/hook.ts';
import { notUpdated, type Removal, type Step } from '../model/steps.ts';
import type { ResourceManager } from '../resource/manager.ts';
import { Autoscalers } from '../resource/server-side/autoscalers.ts';
import { ServerSideApply, writtenOf } from '../resource/server-side/strategy.ts';
import type { PhaseContext } from './context.ts';
import { awaitedByGroup } from './hooks/order.ts';
import type { HookPhase } from './hooks/phase.ts';
import { KindWaiter } from './kind-waiter.ts';
import type { PrunePhase } from './prune-phase.ts';
import type { Waiter, WaitTarget } from './waiter.ts';
import { isRival, writeOrder } from './write-order.ts';

export class ApplyPhase {
  readonly #run: PhaseContext;
  readonly #waiter: Waiter;
  readonly #prunePhase: PrunePhase;
  readonly #hookPhase: HookPhase;
  readonly #strategy: ServerSideApply;
  readonly #kinds: KindWaiter;
  readonly #ready = new Map<string, Promise<void>>();
  /** The objects that turned out to be protected when their turn came. */
  readonly #protected = new Set<string>();
  #removals: Map<string, Removal> | undefined;

  constructor(run: PhaseContext, waiter: Waiter, prunePhase: PrunePhase, hookPhase: HookPhase) {
    this.#hookPhase = hookPhase;
    this.#prunePhase = prunePhase;
    this.#run = run;
    this.#waiter = waiter;
    this.#kinds = new KindWaiter(run);
    const { app, policy, discovery, parent, digestKey, steps, removals } = run.data;
    const pruned = removals.flatMap(({ action, metadata }) => (action === 'delete' ? [metadata.uid] : []));
    const desired = [...steps.values()].map((step) => step.desired);
    const autoscalers = new Autoscalers(desired, new Set(pruned));
    const inventory = parent?.inventory ?? new Map();
    const options = { app, policy, discovery, inventory, digestKey, autoscalers };
    this.#strategy = new ServerSideApply({
      ...options,
      isRollback: run.data.restoredRenders !== undefined,
      progress: run,
    });
  }

  /** Starts the reads of Namespaces that the updates would otherwise have to wait for. */
  readProtection(): void {
    const { data, manager } = this.#run;
    // A hook may take long enough for somebody to protect a Namespace.
    if (data.releases.hooks.length > 0) return;
    for (const { action, desired, live } of data.steps.values())
      if (live && action === 'update' && !desired.dependsOn)
        void inBackground(manager.whyProtected(desired.ref, live.metadata));
  }

  /** `waits` says whether the run waits for its members. */
  async writeAll(waits: boolean): Promise<void> {
    const { client, data, recorder, limit } = this.#run;
    const { steps } = data;
    const isDue = ({ action, desired }: Step): boolean => action !== 'unchanged' && !recorder.written.has(desired.key);
    // An unchanged object stays in the graph if it has `depends-on`, so that the order passes through it.
    const nodes = [...steps.values()].filter((step) => isDue(step) || step.desired.dependsOn);
    await executeGraph(writeOrder(data, nodes), async (key, blocker) => {
      const step = steps.get(key);
      const group = this.#hookPhase.groupAt(key);
      if (group) return !blocker && (await this.isReadyFor(group, waits)) && this.#hookPhase.run(group);
      if (!step) return !blocker && this.#removeObstacle(key, nodes);
      if (!isDue(step)) return true;
      if (client.signal?.aborted) return false;
      const reason = blocker ? this.#describeBlocker(blocker) : await this.#unreadyDependency(step);
      if (client.signal?.aborted) return false;
      if (reason === undefined) return limit(() => this.writeOne(step));
      recorder.record(step.desired.ref, step.action, 'skipped', { message: reason });
      return false;
    });
  }

  #describeBlocker(key: string): string {
    const group = this.#hookPhase.groupAt(key);
    if (group) return `${describeGroup(group)} did not succeed`;
    return `${describeRef(parseRefKey(key))} ${this.#run.data.steps.has(key) ? 'failed' : 'was not pruned'}`;
  }

  /** Waits for what must be ready before the hooks run. */
  async isReadyFor(group: HookGroup, waits: boolean): Promise<boolean> {
    return (await this.#firstUnready(awaitedByGroup(this.#run.data, group, waits))) === undefined;
  }

  /** For a node of the graph that is no step. Most are barriers, with nothing to do. */
  async #removeObstacle(key: string, steps: readonly Step[]): Promise<boolean> {
    const removal = (this.#removals ??= new Map(this.#run.data.removals.map((one) => [one.key, one]))).get(key);
    if (!removal) return true;
    const successors = steps.filter(
      ({ desired, blocked }) => blocked?.obstacles.includes(key) && isRival(key, desired.key),
    );
    for (const step of successors) if (await this.#unreadyDependency(step)) return false;
    return this.#prunePhase.removeEarly(removal);
  }

  /** Whether the step succeeded. Never throws: the recorder gets the failure. */
  writeOne(planned: Step): Promise<boolean> {
    const { recorder } = this.#run;
    const { key, ref } = planned.desired;
    return recorder.attempt(this.#run.manager, { ref, action: planned.action }, async (manager) => {
      if (planned.problems) throw new TrueupError(planned.problems);
      const step = await this.#upToDate(manager, planned);
      const applied = await manager.apply(this.#strategy, step);
      if ('protectedBy' in applied) {
        const { protectedBy } = applied;
        this.#protected.add(key);
        return recorder.record(ref, 'keep', 'done', { ...protectedBy, message: notUpdated(protectedBy) });
      }
      const written = writtenOf(step, applied, this.#run.data.digestKey);
      recorder.wrote(written, key);
      if (step.desired.kind === CRD) await this.#untilServing(step.desired);
      recorder.record(ref, planned.followsHook ? planned.action : written.action, 'done');
    });
  }

  async #upToDate(manager: ResourceManager, planned: Step): Promise<Step> {
    const desired = planned.desired.served ? planned.desired : await this.#onceServed(planned.desired);
    if (!planned.followsHook) return desired === planned.desired ? planned : { ...planned, desired };
    const step = await manager.diff(this.#strategy, { desired });
    if (step.problems) throw new TrueupError(step.problems);
    return step;
  }

  /** What a wait for these objects should expect to see. */
  waitTargets(keys: Iterable<string>): WaitTarget[] {
    const { data, recorder } = this.#run;
    return [...keys].flatMap((key): WaitTarget[] => {
      const [step, written, other] = [data.steps.get(key), recorder.written.get(key), data.unselected.get(key)];
      if (step?.isSkipped || this.#protected.has(key)) return [];
      if (!step) return other ? [{ desired: other, uid: other.object.metadata.uid }] : [];
      const { desired, entry } = written ?? step;
      const isNew = written?.action === 'create' || written?.action === 'replace';
      return [{ desired, uid: entry?.uid ?? step.live?.metadata.uid, generation: written?.generation, isNew }];
    });
  }

  #unreadyDependency({ desired, blocked }: Step): Promise<string | undefined> {
    const { data, recorder } = this.#run;
    // A webhook's new backend accepts the object only once it has been rolled out.
    const obstacles = blocked?.obstacles.filter((key) => recorder.written.has(key)) ?? [];
    return this.#firstUnready([...data.dependencies.awaitedBy(desired.key), ...obstacles]);
  }

  /** Waits for them all. Returns the first that does not become ready, in words. */
  async #firstUnready(keys: readonly string[]): Promise<string | undefined> {
    const { dependencies } = this.#run.data;
    const waits = keys.map((dependency) => {
      const mustRun = dependency.startsWith('Job.batch/');
      const targets = (): WaitTarget[] => this.waitTargets(dependencies.behind(dependency));
      const wait = (): Promise<void> => this.#waiter.untilReady(targets().map((target) => ({ ...target, mustRun })));
      return { dependency, ready: inBackground(getOrSet(this.#ready, dependency, wait)) };
    });
    for (const { dependency, ready } of waits) {
      try {
        await ready;
      } catch (error) {
        this.#run.recorder.fail(error);
        return `${describeRef(parseRefKey(dependency))} is not ready`;
      }
    }
    return undefined;
  }

  async #onceServed(desired: DesiredObject): Promise<DesiredObject> {
    const provider = this.#run.data.steps.get(desired.provider ?? '')?.desired ?? desired;
    const { app, digestKey } = this.#run.data;
    return withResource(desired, await this.#kinds.resourceFor(desired.resource, provider), app, digestKey);
  }

  async #untilServing(crd: DesiredObject): Promise<void> {
    const [group = '', kind = ''] = [stringAt(crd.object, 'spec.group'), stringAt(crd.object, 'spec.names.kind')];
    for (const version of servedVersionsOf(crd.object)) await this.#kinds.resourceFor({ group, version, kind }, crd);
  }
}

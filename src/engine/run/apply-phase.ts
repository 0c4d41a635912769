// The first half of a run: every create and update, in the order of the graph.

import { inBackground } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { describeRef, problemsOf, TrueupError } from '../../base/errors.ts';
import { stringAt } from '../../objects/data/values.ts';
import { CRD, parseRefKey } from '../../objects/identity.ts';
import { executeGraph } from '../desired/execute-graph.ts';
import { buildGraph } from '../desired/order.ts';
import { servedVersionsOf } from '../desired/unserved-kinds.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { notUpdated, type Step } from '../model/steps.ts';
import type { PlanData } from '../plan/plan-data.ts';
import type { ResourceManager } from '../resource/manager.ts';
import { Autoscalers } from '../resource/server-side/autoscalers.ts';
import { ServerSideApply, writtenOf } from '../resource/server-side/strategy.ts';
import { objectsAtOnce, trackingWrites, type RunContext } from './context.ts';
import { KindWaiter } from './kind-waiter.ts';
import type { RunRecorder } from './run-recorder.ts';
import type { Waiter, WaitTarget } from './waiter.ts';

export class ApplyPhase {
  readonly #run: RunContext;
  readonly #data: PlanData;
  readonly #recorder: RunRecorder;
  readonly #waiter: Waiter;
  readonly #manager: ResourceManager;
  readonly #strategy: ServerSideApply;
  readonly #kinds: KindWaiter;
  readonly #ready = new Map<string, Promise<void>>();
  /** The objects that turned out to be protected when their turn came. */
  readonly #protected = new Set<string>();

  constructor(run: RunContext, data: PlanData, manager: ResourceManager, recorder: RunRecorder, waiter: Waiter) {
    this.#run = run;
    this.#data = data;
    this.#manager = manager;
    this.#recorder = recorder;
    this.#waiter = waiter;
    this.#kinds = new KindWaiter(run);
    const { app, policy, discovery, parent, steps, removals } = data;
    const pruned = removals.flatMap(({ action, metadata }) => (action === 'delete' ? [metadata.uid] : []));
    const autoscalers = new Autoscalers(
      [...steps.values()].map(({ desired }) => desired),
      new Set(pruned),
    );
    const inventory = parent?.inventory ?? new Map();
    this.#strategy = new ServerSideApply({ app, policy, discovery, inventory, autoscalers, progress: run });
  }

  async writeAll(): Promise<void> {
    const { steps, dependencies } = this.#data;
    const limit = objectsAtOnce(this.#run);
    const isDue = ({ action, desired }: Step): boolean =>
      action !== 'unchanged' && !this.#recorder.written.has(desired.key);
    // An unchanged object stays in the graph if it has `depends-on`, so that the order passes through it.
    const nodes = [...steps.values()].filter((step) => isDue(step) || step.desired.dependsOn);
    await executeGraph(buildGraph(dependencies.nodesOf(nodes.map(({ desired }) => desired))), async (key, blocker) => {
      const step = steps.get(key);
      if (!step || !isDue(step)) return true;
      if (this.#run.client.signal?.aborted) return false;
      const reason = blocker ? `${describeRef(parseRefKey(blocker))} failed` : await this.#unreadyDependency(key);
      if (this.#run.client.signal?.aborted) return false;
      if (reason === undefined) return limit(() => this.writeOne(step));
      this.#recorder.record(step.desired.ref, step.action, 'skipped', { message: reason });
      return false;
    });
  }

  /** Whether the step succeeded. Never throws: the recorder gets the failure. */
  async writeOne(planned: Step): Promise<boolean> {
    const { key, ref } = planned.desired;
    const { manager, wasSent } = trackingWrites(this.#manager);
    try {
      if (planned.problems) throw new TrueupError(planned.problems);
      const step = planned.desired.served ? planned : { ...planned, desired: await this.#onceServed(planned.desired) };
      const applied = await manager.apply(this.#strategy, step);
      if ('protectedBy' in applied) {
        this.#protected.add(key);
        this.#recorder.record(ref, 'keep', 'done', {
          ...applied.protectedBy,
          message: notUpdated(applied.protectedBy),
        });
        return true;
      }
      const written = writtenOf(step, applied);
      this.#recorder.wrote(written);
      if (step.desired.kind === CRD) await this.#untilServing(step.desired);
      this.#recorder.record(ref, written.action, 'done');
      return true;
    } catch (error) {
      if (this.#run.client.signal?.aborted) {
        if (wasSent()) this.#recorder.record(ref, planned.action, this.#recorder.written.has(key) ? 'done' : 'unknown');
      } else {
        this.#recorder.fail(error);
        this.#recorder.record(ref, planned.action, 'failed', problemsOf(error)[0]);
      }
      return false;
    }
  }

  /** What a wait for these objects should expect to see. */
  waitTargets(keys: Iterable<string>): WaitTarget[] {
    return [...keys].flatMap((key) => {
      const [step, written] = [this.#data.steps.get(key), this.#recorder.written.get(key)];
      if (step?.isSkipped || this.#protected.has(key)) return [];
      const other = this.#data.unselected.get(key);
      if (!step)
        return other ? [{ desired: other, uid: other.object.metadata.uid, generation: undefined, isNew: false }] : [];
      const desired = (written ?? step).desired;
      const uid = (written ?? step).entry?.uid ?? step.live?.metadata.uid;
      return [
        {
          desired,
          uid,
          generation: written?.generation,
          isNew: written?.action === 'create' || written?.action === 'replace',
        },
      ];
    });
  }

  async #unreadyDependency(key: string): Promise<string | undefined> {
    const waits = this.#data.dependencies.awaitedBy(key).map((dependency) => {
      const ready = getOrSet(this.#ready, dependency, () =>
        this.#waiter.untilReady(this.waitTargets(this.#data.dependencies.behind(dependency))),
      );
      return { dependency, ready: inBackground(ready) };
    });
    for (const { dependency, ready } of waits) {
      try {
        await ready;
      } catch (error) {
        if (!this.#run.client.signal?.aborted) this.#recorder.fail(error);
        return `${describeRef(parseRefKey(dependency))} is not ready`;
      }
    }
    return undefined;
  }

  async #onceServed(desired: DesiredObject): Promise<DesiredObject> {
    const provider = this.#data.steps.get(desired.provider ?? '')?.desired ?? desired;
    return { ...desired, resource: await this.#kinds.resourceFor(desired.resource, provider), served: true };
  }

  async #untilServing(crd: DesiredObject): Promise<void> {
    const [group = '', kind = ''] = [stringAt(crd.object, 'spec.group'), stringAt(crd.object, 'spec.names.kind')];
    for (const version of servedVersionsOf(crd.object)) await this.#kinds.resourceFor({ group, version, kind }, crd);
  }
}

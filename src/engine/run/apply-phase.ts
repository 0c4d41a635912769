// The first half of a run: every create and update, in the order of the graph.

import { inBackground } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { describeRef, failOn, problemsOf, TrueupError } from '../../base/errors.ts';
import { CRD, parseRefKey } from '../../objects/identity.ts';
import { stringAt } from '../../objects/data/values.ts';
import { buildGraph } from '../desired/order.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { PlanData } from '../plan/compute.ts';
import { servedVersionsOf } from '../desired/unserved-kinds.ts';
import { replacementProblems } from '../plan/removals.ts';
import type { Step } from '../model/steps.ts';
import type { Protection } from '../guards/protection.ts';
import { executeGraph } from '../desired/execute-graph.ts';
import type { RunRecorder } from './run-recorder.ts';
import { KindWaiter } from './polling.ts';
import { noticingWrites, objectsAtOnce, type RunContext } from './context.ts';
import type { WaitTarget, Waiter } from './wait.ts';
import { write } from '../resource/server-side/write.ts';

export class ApplyPhase {
  readonly #run: RunContext;
  readonly #data: PlanData;
  readonly #recorder: RunRecorder;
  readonly #waiter: Waiter;
  readonly #serving: KindWaiter;
  readonly #ready = new Map<string, Promise<void>>();
  readonly #protection: Protection;
  /** Those that turned out to be protected when their turn came. */
  readonly #spared = new Set<string>();

  constructor(run: RunContext, data: PlanData, recorder: RunRecorder, waiter: Waiter) {
    this.#run = run;
    this.#data = data;
    this.#recorder = recorder;
    this.#waiter = waiter;
    this.#serving = new KindWaiter(run);
    this.#protection = data.context.protection.afresh(run.client);
  }

  async writeAll(): Promise<void> {
    const { steps, dependencies, request } = this.#data;
    const limit = objectsAtOnce(request.concurrency);
    const isDue = ({ action, desired }: Step): boolean =>
      action !== 'unchanged' && !this.#recorder.written.has(desired.key);
    // An unchanged object still passes on the order that its annotation asks for.
    const nodes = [...steps.values()].filter((step) => isDue(step) || step.desired.dependsOn);
    await executeGraph(buildGraph(dependencies.nodesOf(nodes.map(({ desired }) => desired))), async (key, blocker) => {
      const step = steps.get(key);
      if (!step || !isDue(step)) return true;
      if (this.#run.client.signal?.aborted) return false;
      const reason = blocker ? `${describeRef(parseRefKey(blocker))} failed` : await this.#unreadyDependency(key);
      if (this.#run.client.signal?.aborted) return false;
      if (reason === undefined) return limit(() => this.writeOne(step));
      this.#recorder.record(step.desired.ref, step.action, 'skipped', reason);
      return false;
    });
  }

  async writeOne(planned: Step): Promise<boolean> {
    const { context, guarding } = this.#data;
    const { key, ref } = planned.desired;
    const { client, wasSent } = noticingWrites(this.#run.client);
    const protection = this.#protection;
    try {
      if (planned.problems) throw new TrueupError(planned.problems);
      const step = planned.desired.served ? planned : { ...planned, desired: await this.#onceServed(planned.desired) };
      const unsafe = step.action === 'replace' ? await replacementProblems({ ...guarding, client }, [step]) : [];
      failOn(unsafe);
      const written = await write(
        { ...this.#run, client },
        { ...context, protection },
        step,
        this.#data.request.reviewed !== undefined,
      );
      if ('spared' in written) {
        this.#spared.add(key);
        this.#recorder.record(ref, 'keep', 'done', `it is not updated, since ${written.spared}`);
        return true;
      }
      this.#recorder.wrote(written);
      if (step.desired.kind === CRD) await this.#untilServing(step.desired);
      this.#recorder.record(ref, written.action, 'done');
      return true;
    } catch (error) {
      if (client.signal?.aborted) {
        if (wasSent()) this.#recorder.record(ref, planned.action, this.#recorder.written.has(key) ? 'done' : 'unknown');
      } else {
        this.#recorder.fail(error);
        this.#recorder.record(ref, planned.action, 'failed', problemsOf(error)[0]?.message);
      }
      return false;
    }
  }

  /** What a wait for these objects should expect to see. */
  awaited(keys: Iterable<string>): WaitTarget[] {
    return [...keys].flatMap((key) => {
      const [step, written] = [this.#data.steps.get(key), this.#recorder.written.get(key)];
      if (step?.isSkipped || this.#spared.has(key)) return [];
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
        this.#waiter.untilReady(this.awaited(this.#data.dependencies.behind(dependency))),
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
    const provider = this.#data.guarding.desired.get(desired.provider ?? '') ?? desired;
    return { ...desired, resource: await this.#serving.resourceFor(desired.resource, provider), served: true };
  }

  async #untilServing(crd: DesiredObject): Promise<void> {
    const [group = '', kind = ''] = [stringAt(crd.object, 'spec.group'), stringAt(crd.object, 'spec.names.kind')];
    for (const version of servedVersionsOf(crd.object)) await this.#serving.resourceFor({ group, version, kind }, crd);
  }
}

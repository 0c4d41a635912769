// The first half of a run: every create and update, in the order of the graph.

import { inBackground } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import { describeRef, failOn, problemsOf, TrueupError } from '../../base/errors.ts';
import { CRD, parseRefKey } from '../../objects/identity.ts';
import { stringAt } from '../../objects/data/values.ts';
import { arrange } from '../rules/order.ts';
import type { Declared } from '../planning/declared.ts';
import type { Draft } from '../planning/draft.ts';
import { servedVersionsOf } from '../planning/kinds.ts';
import { replacementProblems } from '../planning/removals.ts';
import type { Step } from '../planning/steps.ts';
import type { Protection } from '../rules/protection.ts';
import { executeGraph } from './execute-graph.ts';
import type { Ledger } from './ledger.ts';
import { Serving } from './polling.ts';
import { noticingWrites, objectsAtOnce, type Run } from './run.ts';
import type { Awaited, Waiter } from './wait.ts';
import { write } from './write.ts';

export class Writing {
  readonly #run: Run;
  readonly #draft: Draft;
  readonly #ledger: Ledger;
  readonly #waiter: Waiter;
  readonly #serving: Serving;
  readonly #ready = new Map<string, Promise<void>>();
  readonly #protection: Protection;
  /** Those that turned out to be protected when their turn came. */
  readonly #spared = new Set<string>();

  constructor(run: Run, draft: Draft, ledger: Ledger, waiter: Waiter) {
    this.#run = run;
    this.#draft = draft;
    this.#ledger = ledger;
    this.#waiter = waiter;
    this.#serving = new Serving(run);
    this.#protection = draft.checking.protection.afresh(run.client);
  }

  async writeAll(): Promise<void> {
    const { steps, dependencies, intent } = this.#draft;
    const limit = objectsAtOnce(intent.concurrency);
    const isDue = ({ action, declared }: Step): boolean =>
      action !== 'unchanged' && !this.#ledger.written.has(declared.key);
    // An unchanged object still passes on the order that its annotation asks for.
    const nodes = [...steps.values()].filter((step) => isDue(step) || step.declared.dependsOn);
    await executeGraph(arrange(dependencies.nodesOf(nodes.map(({ declared }) => declared))), async (key, blocker) => {
      const step = steps.get(key);
      if (!step || !isDue(step)) return true;
      if (this.#run.client.signal?.aborted) return false;
      const reason = blocker ? `${describeRef(parseRefKey(blocker))} failed` : await this.#unreadyDependency(key);
      if (this.#run.client.signal?.aborted) return false;
      if (reason === undefined) return limit(() => this.writeOne(step));
      this.#ledger.record(step.declared.ref, step.action, 'skipped', reason);
      return false;
    });
  }

  async writeOne(planned: Step): Promise<boolean> {
    const { checking, guarding } = this.#draft;
    const { key, ref } = planned.declared;
    const { client, wasSent } = noticingWrites(this.#run.client);
    const protection = this.#protection;
    try {
      if (planned.problems) throw new TrueupError(planned.problems);
      const step = planned.declared.served
        ? planned
        : { ...planned, declared: await this.#onceServed(planned.declared) };
      const unsafe = step.action === 'replace' ? await replacementProblems({ ...guarding, client }, [step]) : [];
      failOn(unsafe);
      const written = await write(
        { ...this.#run, client },
        { ...checking, protection },
        step,
        this.#draft.intent.reviewed !== undefined,
      );
      if ('spared' in written) {
        this.#spared.add(key);
        this.#ledger.record(ref, 'keep', 'done', `it is not updated, since ${written.spared}`);
        return true;
      }
      this.#ledger.wrote(written);
      if (step.declared.kind === CRD) await this.#untilServing(step.declared);
      this.#ledger.record(ref, written.action, 'done');
      return true;
    } catch (error) {
      if (client.signal?.aborted) {
        if (wasSent()) this.#ledger.record(ref, planned.action, this.#ledger.written.has(key) ? 'done' : 'unknown');
      } else {
        this.#ledger.fail(error);
        this.#ledger.record(ref, planned.action, 'failed', problemsOf(error)[0]?.message);
      }
      return false;
    }
  }

  /** What a wait for these objects should expect to see. */
  awaited(keys: Iterable<string>): Awaited[] {
    return [...keys].flatMap((key) => {
      const [step, written] = [this.#draft.steps.get(key), this.#ledger.written.get(key)];
      if (step?.isLeftAlone || this.#spared.has(key)) return [];
      const other = this.#draft.others.get(key);
      if (!step)
        return other ? [{ declared: other, uid: other.object.metadata.uid, generation: undefined, isNew: false }] : [];
      const declared = (written ?? step).declared;
      const uid = (written ?? step).entry?.uid ?? step.live?.metadata.uid;
      return [
        {
          declared,
          uid,
          generation: written?.generation,
          isNew: written?.action === 'create' || written?.action === 'replace',
        },
      ];
    });
  }

  async #unreadyDependency(key: string): Promise<string | undefined> {
    const waits = this.#draft.dependencies.awaitedBy(key).map((dependency) => {
      const ready = getOrSet(this.#ready, dependency, () =>
        this.#waiter.untilReady(this.awaited(this.#draft.dependencies.behind(dependency))),
      );
      return { dependency, ready: inBackground(ready) };
    });
    for (const { dependency, ready } of waits) {
      try {
        await ready;
      } catch (error) {
        if (!this.#run.client.signal?.aborted) this.#ledger.fail(error);
        return `${describeRef(parseRefKey(dependency))} is not ready`;
      }
    }
    return undefined;
  }

  async #onceServed(declared: Declared): Promise<Declared> {
    const provider = this.#draft.guarding.declared.get(declared.provider ?? '') ?? declared;
    return { ...declared, resource: await this.#serving.resourceFor(declared.resource, provider), served: true };
  }

  async #untilServing(crd: Declared): Promise<void> {
    const [group = '', kind = ''] = [stringAt(crd.object, 'spec.group'), stringAt(crd.object, 'spec.names.kind')];
    for (const version of servedVersionsOf(crd.object)) await this.#serving.resourceFor({ group, version, kind }, crd);
  }
}

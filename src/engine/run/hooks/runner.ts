// Runs the hooks of one group in their order, and then cleans up after them.

import { allOrProblems } from '../../../base/async.ts';
import { groupBy } from '../../../base/collections.ts';
import { problemsOf, TrueupError, type Problem } from '../../../base/errors.ts';
import { kindKey } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { doneMark, isAwaited, runsOnce } from '../../desired/hooks.ts';
import type { DesiredObject } from '../../model/desired-object.ts';
import { plannedHook, type Hook, type HookGroup, type HookOutcome } from '../../model/hook.ts';
import type { RunContext } from '../context.ts';
import type { Waiter } from '../waiter.ts';
import { logOf } from './log.ts';
import { HookObjects, instanceOf, type HookInstance, type HookScope } from './objects.ts';

/** Where a component's progress is kept. */
export interface HookJournal {
  readonly runOf: (component: string) => string;
  readonly markDone: (component: string, mark: string) => Promise<void>;
}

export class HookRunner {
  /** Of the hooks that have ended. */
  readonly outcomes: HookOutcome[] = [];
  readonly #run: RunContext;
  readonly #scope: HookScope;
  readonly #waiter: Waiter;
  readonly #journal: HookJournal;
  readonly #objects: HookObjects;
  /** Argo CD deletes the hooks that have succeeded only when the whole sync ends. */
  readonly #deferred: HookInstance[] = [];

  constructor(run: RunContext, scope: HookScope, waiter: Waiter, journal: HookJournal) {
    this.#run = run;
    this.#scope = scope;
    this.#waiter = waiter;
    this.#journal = journal;
    this.#objects = new HookObjects(run, scope);
  }

  /** Throws if a hook fails, and then runs none of the later ones. */
  async run(group: HookGroup): Promise<void> {
    const { component, id, hooks, due } = group;
    const run = `${this.#journal.runOf(component)} ${id}`;
    const instances = new Map(hooks.map((hook) => [hook, instanceOf(hook, this.#scope.app, run)]));
    const outcomes = new Map(hooks.filter((hook) => !due.includes(hook)).map((hook) => [hook, true]));
    try {
      // Argo CD starts the hooks of one wave together.
      for (const batch of groupBy(due, (hook) => (hook.tool === 'argo' ? hook.weight : hook)).values()) {
        const running: Promise<void>[] = [];
        for (const hook of batch) {
          const started = this.#start(group, instances.get(hook) as HookInstance);
          running.push(this.#settle(group, hook, instances.get(hook) as HookInstance, started, outcomes));
          if (!(await started.catch(() => undefined))) break;
        }
        await allOrProblems(running);
      }
      await this.#journal.markDone(component, id);
    } finally {
      // The last goes first, so that a Job keeps its ServiceAccount for as long as it exists.
      for (const [hook, instance] of [...instances].reverse()) {
        const hasSucceeded = outcomes.get(hook);
        if (hasSucceeded && hook.tool === 'argo') this.#deferred.push(instance);
        else if (hasSucceeded !== undefined) await this.#cleanUp(instance, hasSucceeded);
      }
    }
  }

  /** To be called when no more hooks will run. */
  async close(): Promise<void> {
    for (const instance of this.#deferred.splice(0)) await this.#cleanUp(instance, true);
  }

  #start(group: HookGroup, hook: HookInstance): ReturnType<HookObjects['ensure']> {
    if (isAwaited(hook)) this.#run.emit({ type: 'hook', ...plannedHook(group, hook.desired.ref), state: 'running' });
    return this.#objects.ensure(hook);
  }

  async #settle(
    group: HookGroup,
    hook: Hook,
    instance: HookInstance,
    started: ReturnType<HookObjects['ensure']>,
    outcomes: Map<Hook, boolean>,
  ): Promise<void> {
    const { client, emit } = this.#run;
    const report = (state: HookOutcome['state'], log: readonly string[] = []): void => {
      const outcome = { ...plannedHook(group, instance.desired.ref), state, ...(log.length > 0 && { log }) };
      this.outcomes.push(outcome);
      emit({ type: 'hook', ...outcome });
    };
    let live: KubeObject | undefined;
    try {
      let desired: DesiredObject;
      ({ desired, live } = await started);
      const { uid, generation } = live.metadata;
      if (isAwaited(hook)) await this.#waiter.untilReady([{ desired, uid, generation, isNew: true, isHook: true }]);
    } catch (error) {
      if (client.signal?.aborted || !(error instanceof TrueupError)) throw error;
      outcomes.set(hook, false);
      report('failed');
      throw new TrueupError(failureOf(group, problemsOf(error), live ? await this.#logOf(group, live) : []));
    }
    if (runsOnce(hook)) await this.#journal.markDone(group.component, doneMark(group, hook));
    outcomes.set(hook, true);
    report('succeeded', hook.showsLog ? await this.#logOf(group, live) : []);
  }

  #logOf({ hooks }: HookGroup, live: KubeObject): Promise<string[]> {
    const members = [...this.#scope.members.values()].filter(
      ({ ref, object }) => kindKey(ref) === 'Secret' || (kindKey(ref) === 'ConfigMap' && object),
    );
    return logOf(
      this.#run.client,
      live,
      [...members, ...hooks.map(({ desired }) => desired)],
      hooks[0]?.desired.origin,
    );
  }

  /** The hook's own outcome stands, so what cannot be cleaned up is only a warning. */
  async #cleanUp(hook: HookInstance, hasSucceeded: boolean): Promise<void> {
    const { client, emit } = this.#run;
    if (client.signal?.aborted) return;
    await this.#objects.cleanUp(hook, hasSucceeded ? 'hook-succeeded' : 'hook-failed').catch((error: unknown) => {
      if (client.signal?.aborted || !(error instanceof TrueupError)) throw error;
      for (const problem of error.problems) emit({ type: 'warning', warning: problem });
    });
  }
}

function failureOf({ event }: HookGroup, problems: readonly Problem[], log: readonly string[]): Problem[] {
  return problems.map((problem) => ({
    ...problem,
    code: event === 'test' ? 'TestFailed' : 'LifecycleHookFailed',
    message: [`the ${event} hook ${problem.message}`, ...log.map((line) => `log: ${line}`)].join('\n'),
  }));
}

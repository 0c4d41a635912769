// A run's hooks and chart renders: it stores them before the first write, runs each group once, and records its progress.

import { limiter } from '../../../base/async.ts';
import { getOrSet } from '../../../base/collections.ts';
import { problemsOf, TrueupError, type Problem } from '../../../base/errors.ts';
import { equal, mapValues } from '../../../objects/data/values.ts';
import { isDeletion, isPost, type HookGroup } from '../../model/hook.ts';
import { settledIndex, writtenIndex } from '../../plan/release-plan.ts';
import type { ApplySetParent, ApplySetWriter } from '../../record/parent.ts';
import { NO_RELEASES, writeAttachment, type Attachment, type ReleaseIndex } from '../../record/release-index.ts';
import type { PhaseContext } from '../context.ts';
import type { ApplyResult } from '../events.ts';
import type { Waiter } from '../waiter.ts';
import type { HookRunner } from './runner.ts';

export class HookPhase {
  /** As the parent has it, or is about to. */
  index: ReleaseIndex;
  /** The failures of `post-delete` hooks, which stop nothing. */
  readonly reported: Problem[] = [];
  readonly #run: PhaseContext;
  readonly #waiter: Waiter;
  readonly #writer: ApplySetWriter;
  readonly #groups: ReadonlyMap<string, HookGroup>;
  readonly #results = new Map<HookGroup, Promise<boolean>>();
  readonly #inTurn = limiter(1);
  #runner: HookRunner | undefined;

  constructor(run: PhaseContext, waiter: Waiter, writer: ApplySetWriter) {
    this.#run = run;
    this.#waiter = waiter;
    this.#writer = writer;
    this.#groups = new Map(run.data.releases.groups.map((group) => [group.key, group]));
    this.index = run.data.parent?.releases ?? NO_RELEASES;
  }

  /** After this, a run that is killed is resumed with the same random values, and knows which hooks have run. */
  async begin(): Promise<void> {
    const { client, data } = this.#run;
    const { index, attachments, groups } = data.releases;
    const writes = [...attachments].map(async ([id, content]) => [
      id,
      await writeAttachment(client, data.app, id, content),
    ]);
    const pieces = new Map((await Promise.all(writes)) as [string, number][]);
    const stored = <One extends Attachment>(one: One): One => ({ ...one, pieces: pieces.get(one.id) ?? one.pieces });
    await this.#record(() => ({
      components: mapValues(index.components, (progress) => ({ ...progress, hooks: stored(progress.hooks) })),
      renders: mapValues(index.renders, stored),
    }));
    if (groups.length > 0) this.#runner = await this.#newRunner();
  }

  groupAt(key: string): HookGroup | undefined {
    return this.#groups.get(key);
  }

  /** The groups that follow an apply, and that have not been run yet. */
  get late(): HookGroup[] {
    return this.#notRun().filter((group) => isPost(group) && !isDeletion(group));
  }

  get onFailure(): HookGroup[] {
    return this.#notRun().filter(({ event, due }) => event === 'on-failure' && due.length > 0);
  }

  #notRun(): HookGroup[] {
    return this.#runner ? [...this.#groups.values()].filter((group) => !this.#results.has(group)) : [];
  }

  /** Whether what follows the group may go on. Never throws: the recorder gets the failure. */
  run(group: HookGroup): Promise<boolean> {
    const { client, recorder } = this.#run;
    return getOrSet(this.#results, group, async () => {
      try {
        client.signal?.throwIfAborted();
        await this.#runner?.run(group);
        return true;
      } catch (error) {
        const isReported = group.event === 'post-delete' && !client.signal?.aborted;
        if (isReported) this.reported.push(...problemsOf(error));
        else recorder.fail(error);
        return isReported;
      }
    });
  }

  async close(): Promise<void> {
    await this.#runner?.close().catch((error: unknown) => this.#run.recorder.fail(error));
  }

  /** Notes the components whose members have all been written, after the hooks that come before them. */
  markWritten(): void {
    const { data, recorder } = this.#run;
    const { covered, leaving, groups } = data.releases;
    const written = new Set([...covered].filter((name) => !leaving.has(name)));
    for (const [key, { action, desired }] of written.size > 0 ? data.steps : [])
      if (action !== 'unchanged' && !recorder.written.has(key)) written.delete(desired.component ?? '');
    for (const { component, id, event } of groups)
      if (event.startsWith('pre-') && !this.index.components[component]?.done.includes(id)) written.delete(component);
    this.index = writtenIndex(this.index, written);
  }

  /** For a run that is succeeding: marks each component as finished, unless it has hooks still to run. */
  settle(): void {
    const { late } = this;
    const isOver = (name: string): boolean => !late.some(({ component }) => component === name);
    this.index = settledIndex(this.index, this.#run.data.releases, isOver);
  }

  /** For a run that another has overtaken. That is no failure if the other has finished the very same change. */
  checkFinishedIn(parent: ApplySetParent | undefined): void {
    const isFinished = ({ component }: HookGroup): boolean => {
      const theirs = parent?.releases.components[component];
      return theirs?.isFinished === true && theirs.digest === this.index.components[component]?.digest;
    };
    if (!this.late.every(isFinished)) throw superseded();
  }

  /** What the run's result says about hooks and charts. */
  results(hasChanged: boolean): Pick<ApplyResult, 'hooks' | 'notes'> {
    const { renders, index } = this.#run.data.releases;
    const shown = renders.filter(({ key, record }) => hasChanged && index.renders[key]?.isNew && record.notes);
    return {
      ...(this.#runner?.outcomes.length && { hooks: this.#runner.outcomes }),
      ...(shown.length > 0 && { notes: shown.map(({ release, record }) => ({ release, text: record.notes })) }),
    };
  }

  async #newRunner(): Promise<HookRunner> {
    const { HookRunner } = await import('./runner.ts');
    const { app, policy, digestKey, steps, unselected } = this.#run.data;
    const members = new Map([...unselected, ...[...steps].map(([key, { desired }]) => [key, desired] as const)]);
    return new HookRunner(this.#run, { app, policy, digestKey, members }, this.#waiter, {
      runOf: (component) => this.index.components[component]?.run ?? '',
      markDone: (component, mark) =>
        this.#record(({ components, renders }) => ({
          renders,
          components: mapValues(components, (one, name) =>
            name === component && !one.done.includes(mark) ? { ...one, done: [...one.done, mark] } : one,
          ),
        })),
    });
  }

  /** One write at a time, since the hooks of several components may end together. */
  #record(change: (index: ReleaseIndex) => ReleaseIndex): Promise<void> {
    return this.#inTurn(async () => {
      const index = change(this.index);
      if (equal(index, this.index)) return;
      // Even if this write fails, the one that ends the run records what has happened.
      this.index = index;
      if (!(await this.#writer.recordReleases(this.#run.client, index))) throw superseded();
    });
  }
}

function superseded(): TrueupError {
  const message = 'another run has changed the app, so this run skips its remaining hooks';
  return new TrueupError({ code: 'Superseded', message });
}

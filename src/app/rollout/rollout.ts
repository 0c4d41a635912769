// Carries out a fleet's plans, wave by wave.

import { childController, limiter } from '../../base/async.ts';
import { describeDuration } from '../../base/clock.ts';
import { byText } from '../../base/collections.ts';
import { describeRef, type Problem } from '../../base/errors.ts';
import { execute, type ApplyOptions } from '../../engine/run/apply.ts';
import { isWrite, type RolloutMark } from '../../engine/model/changes.ts';
import type { ApplyResult } from '../../engine/run/events.ts';
import { Plan } from '../../engine/plan/plan.ts';
import { digestOfRevision } from '../../engine/record/history.ts';
import { inCluster, merged, type Planned } from '../plan.ts';
import { soak, soakLeft } from './soak.ts';
import type { Wave } from './waves.ts';

/** `written`: applied, and not waited for. `halted`: not started, since another has failed. */
export type ClusterState =
  | 'queued'
  | 'writing'
  | 'waiting'
  | 'soaking'
  | 'unchanged'
  | 'written'
  | 'ready'
  | 'removed'
  | 'failed'
  | 'halted';

export interface ClusterProgress {
  readonly cluster: string;
  readonly state: ClusterState;
  readonly detail?: string | undefined;
  readonly result?: ApplyResult | undefined;
}

export interface RolloutOptions extends ApplyOptions {
  readonly onProgress: (progress: ClusterProgress) => void;
  readonly onWarning: (warning: Problem) => void;
}

export interface RolloutResult {
  readonly clusters: readonly ClusterProgress[];
  readonly problems: readonly Problem[];
}

export async function rollOut(
  planned: readonly Planned[],
  waves: readonly Wave[],
  options: RolloutOptions,
): Promise<RolloutResult> {
  return new Rollout(planned, options).run(waves);
}

class Rollout {
  readonly #planned: readonly Planned[];
  readonly #options: RolloutOptions;
  readonly #mark: RolloutMark;
  readonly #progress = new Map<Planned, ClusterProgress>();
  readonly #problems: Problem[] = [];

  constructor(planned: readonly Planned[], options: RolloutOptions) {
    this.#planned = planned;
    this.#options = options;
    this.#mark = markFor(planned);
    for (const one of planned) this.#set(one, 'queued');
  }

  async run(waves: readonly Wave[]): Promise<RolloutResult> {
    const staying = this.#planned.filter(({ removesApp }) => !removesApp);
    const stages = [
      ...waves.map((wave) => ({
        ...wave,
        members: staying.filter(({ contact }) => wave.clusters.includes(contact.target.name)),
      })),
      // Last, so that whatever takes over from them is ready first.
      { members: this.#planned.filter(({ removesApp }) => removesApp), soak: 0, maxParallel: Infinity },
    ];
    for (const [index, { members, maxParallel, soak: duration }] of stages.entries()) {
      const hasWork = (some: readonly Planned[]): boolean => some.some(({ plan }) => plan.hasChanges);
      const isGate = hasWork(stages.slice(index + 1).flatMap((stage) => stage.members));
      const wait = Boolean(this.#options.wait) || isGate || (members.length > maxParallel && hasWork(members));
      const limit = limiter(maxParallel);
      // Those that are done already go first: one that failed last time must be seen to be ready before others start.
      await Promise.all(
        members
          .filter(({ plan }) => !plan.hasChanges && members.length > maxParallel)
          .map((one) => this.#apply(one, wait)),
      );
      await Promise.all(
        members
          .filter((one) => this.#progress.get(one)?.state === 'queued')
          .map((one) => limit(() => this.#apply(one, wait))),
      );
      if (isGate && duration > 0 && !this.#isHalted()) await this.#soak(members, duration);
    }
    return { clusters: [...this.#progress.values()], problems: merged(this.#problems) };
  }

  #isHalted(): boolean {
    return this.#problems.length > 0 || (this.#options.signal?.aborted ?? false);
  }

  async #apply(one: Planned, wait: boolean): Promise<void> {
    if (this.#isHalted()) return this.#set(one, one.plan.hasChanges ? 'halted' : 'unchanged');
    const { name: cluster } = one.contact.target;
    const waits = new Map<string, string>();
    let [done, total, result]: [number, number, ApplyResult | undefined] = [0, writesIn(one.plan), undefined];
    if (total > 0) this.#set(one, 'writing', `0/${total}`);
    try {
      for await (const event of execute(one.plan, { ...this.#options, wait }, { rollout: this.#mark })) {
        if (event.type === 'warning') this.#options.onWarning({ cluster, ...event.warning });
        if (event.type === 'finished') ({ result } = event);
        if (event.type === 'replanned') [done, total] = [0, writesIn(event.plan)];
        if (event.type === 'locked') this.#set(one, 'waiting', `${event.holder} holds the app's Lease`);
        if (event.type === 'outcome') this.#set(one, 'writing', `${++done}/${total}`);
        if (event.type === 'waiting') waits.set(describeRef(event.object), event.message);
        if (event.type === 'settled') waits.delete(describeRef(event.object));
        const [first] = waits;
        if (first && (event.type === 'waiting' || event.type === 'settled'))
          this.#set(one, 'waiting', first.join(': ') + (waits.size > 1 ? `; and ${waits.size - 1} more` : ''));
      }
      this.#set(
        one,
        one.removesApp ? 'removed' : wait ? 'ready' : total > 0 ? 'written' : 'unchanged',
        undefined,
        result,
      );
    } catch (error) {
      this.#fail(one, error, result);
    }
  }

  /** One cluster's failure ends the soak of the others. */
  async #soak(members: readonly Planned[], duration: number): Promise<void> {
    const stop = childController(this.#options.signal);
    const soakOne = async (one: Planned): Promise<void> => {
      const { contact, plan } = one;
      const { result } = this.#progress.get(one) ?? {};
      const left = soakLeft(
        duration,
        plan.hasChanges ? undefined : Plan.dataOf(plan).parent?.history.at(-1),
        contact.cluster.client.clock.now(),
      );
      if (left > 0) this.#set(one, 'soaking', `for ${describeDuration(left)}`, result);
      try {
        if (left > 0) await soak(contact, left, { timeout: this.#options.timeout, signal: stop.signal });
      } catch (error) {
        if (!stop.signal.aborted) {
          this.#fail(one, error, result);
          return stop.abort();
        }
      }
      if (left > 0) this.#set(one, 'ready', undefined, result);
    };
    await Promise.all(members.map(soakOne));
    stop.abort();
  }

  #fail(one: Planned, error: unknown, result: ApplyResult | undefined): void {
    if (!this.#options.signal?.aborted) this.#problems.push(...inCluster(one.contact.target.name, error));
    this.#set(one, 'failed', undefined, result);
  }

  #set(one: Planned, state: ClusterState, detail?: string, result?: ApplyResult): void {
    const progress = { cluster: one.contact.target.name, state, detail, result };
    this.#progress.set(one, progress);
    this.#options.onProgress(progress);
  }
}

function writesIn({ changes }: Plan): number {
  return changes.filter(({ action }) => isWrite(action)).length;
}

/** A run that resumes another has its mark, so that one rollback undoes both. */
function markFor(planned: readonly Planned[]): RolloutMark {
  const markOf = ({ plan }: Planned): RolloutMark | undefined => Plan.dataOf(plan).parent?.history.at(-1)?.rollout;
  const changing = planned.filter(({ plan, removesApp }) => !removesApp && addsRevision(plan));
  const last = latestOf(planned.map(markOf));
  const resumes =
    last && changing.every((one) => last.clusters.includes(one.contact.target.name) && markOf(one)?.id !== last.id);
  return resumes
    ? last
    : {
        id: `${new Date().toISOString()} ${crypto.randomUUID().slice(0, 8)}`,
        clusters: changing.map(({ contact }) => contact.target.name),
      };
}

function addsRevision(plan: Plan): boolean {
  const { steps, parent } = Plan.dataOf(plan);
  return (
    plan.hasChanges &&
    digestOfRevision([...steps.values()].map(({ desired }) => desired.digest)) !== parent?.history.at(-1)?.digest
  );
}

export function latestOf(marks: readonly (RolloutMark | undefined)[]): RolloutMark | undefined {
  return marks
    .filter((mark) => mark !== undefined)
    .sort(byText(({ id }) => id))
    .at(-1);
}

// Shows a fleet's plans, asks about them, and follows the rollout.

import { plural } from '../../base/collections.ts';
import { TrueupError, type Problem } from '../../base/errors.ts';
import { isDestructive } from '../../engine/model/changes.ts';
import { unreachableProblem, type UnreachableTarget } from '../../app/connect.ts';
import { merged, type FleetPlan, type Planned } from '../../app/plan.ts';
import type { RolloutResult } from '../../app/rollout/rollout.ts';
import type { Wave } from '../../app/rollout/waves.ts';
import type { RunFlags } from '../definitions/flags.ts';
import { cancelled, type Session } from '../session.ts';
import { planJson, type DeletionVerb } from '../views/plan.ts';
import { fleetPlanLines, fleetPlanSummary } from '../views/fleet-plan.ts';

export interface FleetFlags extends RunFlags {
  skipUnreachable?: boolean;
}

export class FleetRunner {
  readonly #session: Session;
  readonly #flags: FleetFlags;
  readonly #wording: DeletionVerb;
  readonly #report: (fields: object) => void;
  #unreachable: readonly UnreachableTarget[] = [];
  #planned: readonly Planned[] = [];

  constructor(
    session: Session,
    flags: FleetFlags,
    wording: DeletionVerb,
    report = (fields: object): void => session.report(fields),
  ) {
    this.#session = session;
    this.#flags = flags;
    this.#wording = wording;
    this.#report = report;
  }

  /** The clusters that were passed over, which make even a run that succeeds an error. */
  get skipped(): Problem[] {
    return this.#unreachable.map(unreachableProblem);
  }

  /** Throws if the plans may not be carried out. */
  async show(
    { planned, unreachable: lost, problems }: FleetPlan,
    unreachable: readonly UnreachableTarget[],
    waves: readonly Wave[],
  ): Promise<void> {
    const session = this.#session;
    this.#planned = planned;
    this.#unreachable = [...unreachable, ...lost];
    for (const warning of merged(
      planned.flatMap(({ contact, plan }) => plan.warnings.map((own) => ({ cluster: contact.target.name, ...own }))),
    ))
      session.warn(warning);
    this.#report({ hasChanges: planned.some(({ plan }) => plan.hasChanges), clusters: this.#clustersJson() });
    if (problems.length > 0)
      throw new TrueupError([
        ...problems,
        ...this.skipped,
        { message: 'the plan was refused, and nothing was written' },
      ]);
    if (!session.wantsJson)
      session.print([
        ...(await fleetPlanLines(planned, waves, this.#wording)),
        fleetPlanSummary(planned, this.#unreachable.length, this.#wording),
      ]);
    if (this.#unreachable.length > 0 && !this.#flags.skipUnreachable)
      throw new TrueupError([
        ...this.skipped,
        { message: 'nothing was written', hint: '--skip-unreachable goes on with the other clusters' },
      ]);
  }

  async carryOut(waves: readonly Wave[]): Promise<RolloutResult> {
    const session = this.#session;
    const { dryRun, yes, wait, history } = this.#flags;
    const planned = this.#planned;
    if (dryRun) return { clusters: [], problems: [] };
    const [{ rollOut }, { FleetProgress, rolloutSummary }] = await Promise.all([
      import('../../app/rollout/rollout.ts'),
      import('../views/fleet-progress.ts'),
    ]);
    if (!yes && !(await this.#confirm())) throw cancelled();

    // A soak may take hours, so from here on --timeout is for each cluster.
    session.stopTimeout();
    const isQuiet = !wait && planned.every(({ plan }) => !plan.hasChanges);
    const progress = new FleetProgress(session.err, this.#wording, isQuiet);
    const started = performance.now();
    const result = await rollOut(planned, waves, {
      wait,
      history,
      timeout: this.#flags.timeout,
      signal: session.signal,
      // With others under way, a question would be lost among their lines. Running again asks it.
      approve: () => Boolean(yes) || !session.io.stderr.isTTY,
      onProgress: (news) => progress.show(news),
      onWarning: (warning) => progress.around(() => session.warn(warning)),
    }).finally(() => progress.end());
    this.#report({
      state: result.problems.length > 0 ? 'failed' : session.signal.aborted ? 'aborted' : 'succeeded',
      clusters: this.#clustersJson(result),
    });
    if (!isQuiet || result.problems.length > 0) session.print([rolloutSummary(result, performance.now() - started)]);
    session.signal.throwIfAborted();
    return result;
  }

  async #confirm(): Promise<boolean> {
    const counts = this.#planned
      .map(({ plan }) => plan.changes.filter(({ action }) => isDestructive(action)).length)
      .filter(Boolean);
    if (counts.length === 0 || !this.#session.io.stderr.isTTY) return true;
    const { ask } = await import('../terminal/confirm.ts');
    const warning = `This will delete or replace ${plural(
      counts.reduce((sum, count) => sum + count),
      'object',
    )} in ${plural(counts.length, 'cluster')}.`;
    return ask(this.#session, warning, await fleetPlanLines(this.#planned, [], this.#wording), false);
  }

  #clustersJson(result?: RolloutResult): object[] {
    const reached = this.#planned.map(({ contact: { target: member, cluster, app }, plan }) => {
      const progress = result?.clusters.find((other) => other.cluster === member.name);
      const done = progress?.result && { counts: progress.result.counts, outcomes: progress.result.outcomes };
      return {
        cluster: member.name,
        context: cluster.context,
        server: cluster.server,
        namespace: app.namespace,
        state: progress?.state ?? 'planned',
        ...planJson(plan),
        ...done,
      };
    });
    return [
      ...reached,
      ...this.#unreachable.map(({ target: member, reason }) => ({
        cluster: member.name,
        context: member.context,
        state: 'unreachable',
        reason,
      })),
    ];
  }
}

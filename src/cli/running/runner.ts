// Shows a plan, asks about it, and follows it as it runs.

import { TrueupError } from '../../base/errors.ts';
import type { ApplyResult } from '../../engine/run/events.ts';
import { Plan, PlanError } from '../../engine/plan/plan.ts';
import type { RunFlags } from '../definitions/flags.ts';
import { cancelled, type Session } from '../session.ts';
import { planJson, planLines, planSummary, type DeletionVerb } from '../views/plan.ts';

export class Runner {
  /** Of the last plan that was carried out. */
  result: ApplyResult | undefined;
  readonly #session: Session;
  readonly #flags: RunFlags;
  readonly #wording: DeletionVerb;
  readonly #report: (fields: object) => void;

  constructor(
    session: Session,
    flags: RunFlags,
    wording: DeletionVerb,
    report = (fields: object): void => session.report(fields),
  ) {
    this.#session = session;
    this.#flags = flags;
    this.#wording = wording;
    this.#report = report;
  }

  async show(planning: Promise<Plan>): Promise<Plan> {
    const session = this.#session;
    try {
      return await this.#print(await planning);
    } catch (error) {
      if (!(error instanceof PlanError)) throw error;
      // What needs replacing is worth seeing in full. The rest of a plan that cannot run would only bury the errors.
      this.#report(planJson(error.plan));
      session.print(
        await planLines(
          error.plan.changes.filter(({ action }) => action === 'replace'),
          this.#wording,
        ),
      );
      for (const warning of error.plan.warnings) session.warn(warning);
      throw new TrueupError([...error.problems, { message: 'the plan was refused, and nothing was written' }]);
    }
  }

  async carryOut(approved: Plan): Promise<void> {
    const session = this.#session;
    const { dryRun, yes, wait = false, history, filename } = this.#flags;
    if (dryRun || (Plan.dataOf(approved).isNoOp && !wait && history === undefined && !session.wantsJson)) return;
    const [{ apply }, { Progress, resultLines }] = await Promise.all([
      import('../../engine/run/apply.ts'),
      import('../views/progress.ts'),
    ]);
    const progress = new Progress(session.err, this.#wording, approved);
    let printed: Promise<unknown> = Promise.resolve();
    const approve = async (candidate: Plan): Promise<boolean> => {
      if (yes || candidate.counts.delete + candidate.counts.replace === 0) return true;
      const { confirm } = await import('../terminal/confirm.ts');
      // A new plan is printed from its event, and the question must come after it.
      await new Promise((resolve) => setImmediate(resolve));
      await printed;
      progress.clear();
      return confirm(session, candidate, this.#wording, filename?.includes('-') ?? false);
    };
    if (!(await approve(approved))) throw cancelled();

    const started = performance.now();
    try {
      for await (const event of apply(approved, {
        wait,
        history,
        approve,
        timeout: session.timeLeft,
        signal: session.signal,
      })) {
        progress.show(event);
        if (event.type === 'warning') session.warn(event.warning);
        if (event.type === 'replanned') await (printed = this.#print(event.plan));
        if (event.type !== 'finished') continue;
        const { state, counts, outcomes } = (this.result = event.result);
        this.#report({ state, counts, outcomes });
        session.print(resultLines(event.result, this.#wording, performance.now() - started, wait));
      }
    } finally {
      progress.clear();
    }
  }

  async #print(plan: Plan): Promise<Plan> {
    const session = this.#session;
    for (const warning of plan.warnings) session.warn(warning);
    if (session.wantsJson) this.#report(planJson(plan));
    else session.print([...(await planLines(plan.changes, this.#wording)), planSummary(plan, this.#wording)]);
    return plan;
  }
}

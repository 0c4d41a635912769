// Shows an app's plan, asks about it, and prints the events of applying it.

import type { AppPlan } from '../app/app-plan.ts';
import { runFields } from '../app/documents.ts';
import { applyApp } from '../app/lazy.ts';
import { failOn } from '../base/errors.ts';
import type { Plan } from '../engine/plan/plan.ts';
import type { RunFlags } from './definitions/flags.ts';
import type { Session } from './session.ts';
import { clusterView } from './views/cluster-view.ts';
import type { DeletionVerb, PlanView } from './views/types.ts';

export class PlanPrinter {
  readonly #session: Session;
  readonly #flags: RunFlags;
  readonly #verb: DeletionVerb;
  /** A rollback after a failure is reported inside the document of the run that failed. */
  #report = (fields: object): void => this.#session.report(fields);

  constructor(session: Session, flags: RunFlags, verb: DeletionVerb) {
    this.#session = session;
    this.#flags = flags;
    this.#verb = verb;
  }

  /** Throws if the plan may not be applied. */
  async show(plan: AppPlan): Promise<AppPlan> {
    this.#report(runFields(plan));
    if (!this.#session.wantsJson) this.#session.print(await (await this.#viewOf(plan)).planLines(plan, this.#verb));
    failOn(plan.problems);
    return plan;
  }

  async showAndApply(approved: AppPlan): Promise<0> {
    await this.show(approved);
    const session = this.#session;
    const { dryRun, yes, wait, history, rollbackOnFailure, filename } = this.#flags;
    // The commonest apply changes nothing, and ends here without loading the code that writes.
    if (dryRun || (approved.isNoOp && !(wait ?? rollbackOnFailure) && history === undefined && !session.wantsJson)) {
      failOn(approved.skipped);
      return 0;
    }
    const view = await this.#viewOf(approved);
    const isPerCluster = approved.app.spec.timeoutScope === 'cluster';
    const run = await view.loadRunView({ session, verb: this.#verb, readsStdin: filename?.includes('-') ?? false });
    const replanned = new Map<string, Plan>();
    let plan = approved;
    const events = applyApp(plan, {
      wait,
      history,
      rollbackOnFailure,
      timeout: () => (isPerCluster ? this.#flags.timeout : session.timeLeft),
      approve: async () => yes ?? run.confirm(approved),
      approveReplan: async (candidate) => yes ?? run.confirmReplan(candidate),
    });
    try {
      for await (const event of events) {
        await run.show(event);
        if (event.type === 'rolloutStarted' && isPerCluster) session.stopTimeout();
        if (event.type === 'warning') session.warn(event.warning);
        if (event.type === 'replanned') replanned.set(event.cluster, event.plan);
        if (event.type === 'rolloutFinished') this.#report(runFields(plan, event.result, replanned));
        if (event.type === 'rollingBack') this.#beginRollback(isPerCluster);
        if (event.type === 'rollbackPlanned') {
          replanned.clear();
          plan = await this.show(event.plan);
        }
      }
    } finally {
      run.clear();
    }
    return 0;
  }

  #beginRollback(isPerCluster: boolean): void {
    const rollback = {};
    if (!isPerCluster) this.#session.restartTimeout();
    this.#session.report({ rollback });
    this.#report = (fields) => Object.assign(rollback, fields);
  }

  async #viewOf({ app }: AppPlan): Promise<PlanView> {
    return app.spec.fleet ? (await import('./views/fleet-view.ts')).fleetView : clusterView;
  }
}

// Shows an app's plan, asks about it, and prints the events of applying it: object by object for one cluster, or
// cluster by cluster for a fleet.

import { applyApp, runFields, type AppPlan } from '../app/index.ts';
import { failOn } from '../base/errors.ts';
import type { Plan } from '../engine/index.ts';
import { appPlanLines } from '../views/app-plan.ts';
import type { DeletionVerb } from '../views/plan.ts';
import type { PlanFlags } from './definitions/flags.ts';
import type { Session } from './session.ts';

/** Throws if the plan may not be applied. */
export async function showPlan(session: Session, plan: AppPlan, verb: DeletionVerb): Promise<void> {
  session.report(runFields(plan));
  await printPlan(session, plan, verb);
  failOn(plan.problems);
}

async function printPlan(session: Session, plan: AppPlan, verb: DeletionVerb): Promise<void> {
  if (session.wantsJson) return;
  session.print(await appPlanLines(plan, verb, session.layout));
}

export async function showAndApply(session: Session, flags: PlanFlags, plan: AppPlan, verb: DeletionVerb): Promise<0> {
  await showPlan(session, plan, verb);
  const { dryRun, yes, wait, history, rollbackOnFailure, filename } = flags;
  // The commonest apply changes nothing, and ends here without loading the code that writes.
  if (dryRun || (plan.isNoOp && !(wait ?? rollbackOnFailure) && history === undefined && !session.wantsJson)) {
    failOn(plan.skipped);
    return 0;
  }
  const { fleet } = plan.app.spec;
  const view = fleet
    ? new (await import('./views/fleet-progress.ts')).FleetRunView(session, verb)
    : new (await import('./views/progress.ts')).ClusterRunView(session, verb, filename?.includes('-') ?? false);
  const events = applyApp(plan, {
    wait,
    history,
    rollbackOnFailure,
    // A soak may take hours, so in a fleet --timeout is for each cluster's run, not for the whole command.
    timeout: () => (fleet ? flags.timeout : session.timeLeft),
    approve: async () => yes ?? view.confirm(plan),
    approveReplan: async (candidate) => yes ?? view.confirmReplan(candidate),
  });
  let [running, replanned] = [plan, new Map<string, Plan>()];
  // A rollback after a failure is reported inside the document of the run that failed.
  const report = (fields: object): void => session.report(running === plan ? fields : { rollback: fields });
  try {
    for await (const event of events) {
      await view.show(event);
      if (event.type === 'rolloutStarted' && fleet) session.stopTimeout();
      if (event.type === 'hook' && event.event === 'on-failure' && !fleet) session.restartTimeout();
      if (event.type === 'warning') session.warn(event.warning);
      if (event.type === 'replanned') replanned.set(event.cluster, event.plan);
      if (event.type === 'rolloutFinished') report(runFields(running, event.result, replanned));
      if (event.type === 'rollingBack') session.report({ rollback: {} });
      if (event.type === 'rollingBack' && !fleet) session.restartTimeout();
      if (event.type === 'rollbackPlanned') {
        [running, replanned] = [event.plan, new Map()];
        report(runFields(running));
        await printPlan(session, running, verb);
      }
    }
  } finally {
    view.clear();
  }
  return 0;
}

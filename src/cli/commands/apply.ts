// diff, apply, rollback and delete: each makes a plan and shows it, and all but diff go on to carry it out.

import {
  partialRemoval,
  planApp,
  readSavedPlans,
  resolveApp,
  savePlans,
  type AppPlan,
  type Operation,
  type SavedPlans,
} from '../../app/index.ts';
import { failOn } from '../../base/errors.ts';
import { policyOf } from '../../engine/index.ts';
import { inspectApp, openApp, sourceRequestOf, usingSource } from '../app.ts';
import { parseRevision, type PlanFlags } from '../definitions/flags.ts';
import { showAndApply, showPlan } from '../plan-printer.ts';
import type { Session } from '../session.ts';

type ApplyFlags = PlanFlags & { removeFrom?: string[]; forget?: string[] };

export async function diffCommand(
  session: Session,
  flags: ApplyFlags & { out?: string; against?: string },
): Promise<0 | 1> {
  const { out, against, skipUnreachable } = flags;
  if (against !== undefined) return (await import('./project.ts')).compareCommand(session, flags, against);
  session.begin('Plan', flags);
  if (out && flags.removeFrom) throw partialRemoval();
  return withApplyPlan(session, { ...flags, skipUnreachable: true }, undefined, async (plan) => {
    await showPlan(session, plan, 'prune');
    if (out && (plan.skipped.length === 0 || skipUnreachable)) await savePlans(out, plan);
    failOn(plan.skipped);
    return plan.hasChanges ? 1 : 0;
  });
}

export async function applyCommand(session: Session, flags: ApplyFlags & { plan?: string }): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const saved = flags.plan === undefined ? undefined : await readSavedPlans(flags.plan, session.signal);
  return withApplyPlan(session, flags, saved, (plan) => showAndApply(session, flags, plan, 'prune'));
}

export async function rollbackCommand(session: Session, flags: PlanFlags, [wanted]: string[]): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const revision = wanted === undefined ? undefined : parseRevision(wanted);
  return showAndApply(session, flags, await planInstalled(session, flags, { type: 'rollback', revision }), 'prune');
}

export async function deleteCommand(session: Session, flags: PlanFlags & { ignoreNotFound?: boolean }): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const operation = { type: 'delete', ignoreNotFound: flags.ignoreNotFound } as const;
  return showAndApply(session, flags, await planInstalled(session, flags, operation), 'delete');
}

async function planInstalled(session: Session, flags: PlanFlags, operation: Operation): Promise<AppPlan> {
  return planApp(await inspectApp(session, flags), operation, { ...flags, policy: policyOf(flags) });
}

/** A checkout lasts until `task` ends, since a run may have to render its source again. */
function withApplyPlan<Result>(
  session: Session,
  flags: ApplyFlags,
  saved: SavedPlans | undefined,
  task: (plan: AppPlan) => Promise<Result>,
): Promise<Result> {
  const { removeFrom, forget } = flags;
  const given = { options: sourceRequestOf(session, flags), policy: policyOf(flags) };
  const { options: request, policy } = saved?.complete(given.options, given.policy) ?? given;
  return usingSource(session, request, async ({ options, env }) => {
    const app = await openApp(session, flags, await resolveApp(options, 'apply'), env);
    return task(await planApp(app, { type: 'apply', saved, removeFrom, forget }, { ...flags, policy }));
  });
}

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
import { inspectApp, openApp, resolveOptionsOf } from '../app.ts';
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
  const plan = await planApply(session, { ...flags, skipUnreachable: true });
  await showPlan(session, plan, 'prune');
  if (out && (plan.skipped.length === 0 || skipUnreachable)) await savePlans(out, plan);
  failOn(plan.skipped);
  return plan.hasChanges ? 1 : 0;
}

export async function applyCommand(session: Session, flags: ApplyFlags & { plan?: string }): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const saved = flags.plan === undefined ? undefined : await readSavedPlans(flags.plan, session.signal);
  return showAndApply(session, flags, await planApply(session, flags, saved), 'prune');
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

async function planApply(session: Session, flags: ApplyFlags, saved?: SavedPlans): Promise<AppPlan> {
  const { removeFrom, forget } = flags;
  const given = { options: resolveOptionsOf(session, flags), policy: policyOf(flags) };
  const { options, policy } = saved?.complete(given.options, given.policy) ?? given;
  const app = await openApp(session, flags, await resolveApp(options, 'apply'));
  return planApp(app, { type: 'apply', saved, removeFrom, forget }, { ...flags, policy });
}

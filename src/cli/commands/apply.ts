// diff, apply, rollback and delete: each makes a plan and shows it, and all but diff go on to carry it out.

import type { AppPlan } from '../../app/app-plan.ts';
import { readSavedPlans, savePlans } from '../../app/lazy.ts';
import { partialRemoval, planApp } from '../../app/plan.ts';
import { resolveApp } from '../../app/resolve.ts';
import type { SavedPlans } from '../../app/saved-plan.ts';
import { failOn, TrueupError } from '../../base/errors.ts';
import { policyOf } from '../../engine/model/policy.ts';
import { inspectApp, openApp, resolveOptionsOf } from '../app.ts';
import { parseRevision, type PlanFlags, type RunFlags } from '../definitions/flags.ts';
import { PlanPrinter } from '../plan-printer.ts';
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
  const planned = await planApply(session, { ...flags, skipUnreachable: true });
  const plan = await new PlanPrinter(session, flags, 'prune').show(planned);
  if (out && (plan.skipped.length === 0 || skipUnreachable)) await savePlans(out, plan);
  failOn(plan.skipped);
  return plan.hasChanges ? 1 : 0;
}

export async function applyCommand(session: Session, flags: ApplyFlags & { plan?: string }): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const saved = flags.plan === undefined ? undefined : await readSavedPlans(flags.plan);
  return new PlanPrinter(session, flags, 'prune').showAndApply(await planApply(session, flags, saved));
}

export async function rollbackCommand(session: Session, flags: PlanFlags, [wanted]: string[]): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const operation = { type: 'rollback', revision: wanted === undefined ? undefined : parseRevision(wanted) } as const;
  const plan = await planApp(await inspectApp(session, flags), operation, { ...flags, policy: policyOf(flags) });
  return new PlanPrinter(session, flags, 'prune').showAndApply(plan);
}

export async function deleteCommand(
  session: Session,
  flags: RunFlags & { orphan?: boolean; ignoreNotFound?: boolean },
): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const operation = { type: 'delete', ignoreNotFound: flags.ignoreNotFound } as const;
  const plan = await planApp(await inspectApp(session, flags), operation, { ...flags, policy: policyOf(flags) });
  return new PlanPrinter(session, flags, 'delete').showAndApply(plan);
}

async function planApply(session: Session, flags: ApplyFlags, saved?: SavedPlans): Promise<AppPlan> {
  const { removeFrom, forget } = flags;
  const given = { options: resolveOptionsOf(flags), policy: policyOf(flags) };
  const { options, policy } = saved?.complete(given.options, given.policy) ?? given;
  const spec = await resolveApp(options, 'apply');
  const fleetFlag = (removeFrom && '--remove-from') ?? (forget && '--forget');
  if (fleetFlag && !spec.fleet)
    throw new TrueupError({ code: 'InvalidArgument', message: `${fleetFlag} needs an environment that has clusters` });
  return planApp(
    await openApp(session, flags, spec),
    { type: 'apply', saved, removeFrom, forget },
    { ...flags, policy },
  );
}

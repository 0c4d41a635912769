// apply, diff and delete: each makes a plan and shows it, and two of them go on to carry it out.

import { TrueupError, type Problem } from '../../base/errors.ts';
import { Plan, planDelete, PlanError, planSource } from '../../engine/plan.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { loadPaths } from '../../sources/load.ts';
import type { PlanFlags, RunFlags } from '../flags.ts';
import type { Session } from '../session.ts';
import { planJson, planLines, planSummary, type Wording } from '../views/plan.ts';

export async function diffCommand(session: Session, flags: PlanFlags): Promise<0 | 1> {
  session.begin('Plan', flags);
  return (await showPlan(session, 'prune', planFromSource(session, flags))).hasChanges ? 1 : 0;
}

export async function applyCommand(session: Session, flags: PlanFlags): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  await carryOut(
    session,
    flags,
    'prune',
    await showPlan(session, 'prune', planFromSource(session, flags)),
    flags.filename.includes('-'),
  );
  return 0;
}

export async function deleteCommand(
  session: Session,
  flags: RunFlags & { orphan?: boolean; ignoreNotFound?: boolean },
): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const cluster = await open(session, flags);
  await carryOut(
    session,
    flags,
    'delete',
    await showPlan(session, 'delete', planDelete(cluster, { ...flags, signal: session.signal })),
    false,
  );
  return 0;
}

export async function open(session: Session, flags: RunFlags): Promise<Cluster> {
  const cluster = await session.connect(flags);
  const namespace = flags.namespace ?? cluster.namespace;
  session.announce(cluster, `app ${flags.app} in namespace ${namespace}`);
  session.report({ app: flags.app, namespace });
  return cluster;
}

async function planFromSource(session: Session, flags: PlanFlags): Promise<Plan> {
  const { signal } = session;
  const cluster = await open(session, flags);
  const onWarning = (warning: Problem): void => session.warn(warning);
  return planSource(cluster, { ...flags, signal }, (recognise) =>
    loadPaths(flags.filename, { signal, onWarning, recognise }),
  );
}

async function showPlan(session: Session, wording: Wording, planning: Promise<Plan>): Promise<Plan> {
  try {
    const result = await planning;
    await printPlan(session, wording, result);
    return result;
  } catch (error) {
    if (!(error instanceof PlanError)) throw error;
    // What needs replacing is worth seeing in full. The rest of a plan that cannot run would only bury the errors.
    session.report(planJson(error.plan));
    if (!session.wantsJson)
      session.out.print(
        await planLines(
          error.plan.changes.filter(({ action }) => action === 'replace'),
          wording,
        ),
      );
    for (const warning of error.plan.warnings) session.warn(warning);
    throw new TrueupError([...error.problems, { message: 'the plan was refused, and nothing was written' }]);
  }
}

async function printPlan(session: Session, wording: Wording, shown: Plan): Promise<void> {
  for (const warning of shown.warnings) session.warn(warning);
  if (session.wantsJson) session.report(planJson(shown));
  else session.out.print([...(await planLines(shown.changes, wording)), planSummary(shown, wording)]);
}

async function carryOut(
  session: Session,
  flags: RunFlags,
  wording: Wording,
  approved: Plan,
  readsStdin: boolean,
): Promise<void> {
  if (flags.dryRun || (Plan.draftOf(approved).isSettled && !flags.wait && !session.wantsJson)) return;
  const [{ apply }, { Progress, resultLines }] = await Promise.all([
    import('../../engine/apply.ts'),
    import('../views/progress.ts'),
  ]);
  const progress = new Progress(session.err, wording, approved);
  const approve = async (candidate: Plan): Promise<boolean> => {
    if (flags.yes || candidate.counts.delete + candidate.counts.replace === 0) return true;
    const { confirm } = await import('../confirm.ts');
    progress.clear();
    return confirm(session, candidate, wording, readsStdin);
  };
  if (!(await approve(approved))) throw new TrueupError('cancelled, and nothing was written');

  const started = performance.now();
  let shown = Promise.resolve();
  const approveAgain = async (candidate: Plan): Promise<boolean> => {
    // The question must come after the new plan, which is printed from its event.
    await new Promise((resolve) => setImmediate(resolve));
    await shown;
    return approve(candidate);
  };
  try {
    for await (const event of apply(approved, {
      wait: flags.wait,
      timeout: session.timeLeft,
      approve: approveAgain,
      signal: session.signal,
    })) {
      progress.show(event);
      if (event.type === 'warning') session.warn(event.warning);
      if (event.type === 'replanned') await (shown = printPlan(session, wording, event.plan));
      if (event.type !== 'finished') continue;
      const { state, counts, outcomes } = event.result;
      session.report({ state, counts, outcomes });
      if (!session.wantsJson)
        session.out.print(resultLines(event.result, wording, performance.now() - started, flags.wait ?? false));
    }
  } finally {
    progress.clear();
  }
}

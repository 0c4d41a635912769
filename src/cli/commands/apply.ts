// apply, diff and delete: each makes a plan and shows it, and two of them go on to carry it out.

import type { SavedPlan } from '../../app/saved-plan.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import { planDelete, requestOf, type PlanOptions } from '../../engine/plan/library.ts';
import type { Plan } from '../../engine/plan/plan.ts';
import { planFor } from '../../engine/plan/planner.ts';
import { savedPlanFilter } from '../../engine/plan/saved-plan-filter.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { retryReporter } from '../../kube/retry.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { PlanFlags, RunFlags } from '../definitions/flags.ts';
import { Runner } from '../running/runner.ts';
import type { Session } from '../session.ts';
import { Subject } from '../subjects/subject.ts';

type Target = Pick<PlanOptions, 'app'> & { cluster: Cluster; namespace: string };

export async function diffCommand(
  session: Session,
  flags: PlanFlags & { out?: string; against?: string },
): Promise<0 | 1> {
  if (flags.against !== undefined)
    return (await import('./project.ts')).compareCommand(session, { ...flags, against: flags.against });
  session.begin('Plan', flags);
  const subject = await Subject.of(session, flags, 'source');
  if (subject.isFleet) return (await import('./fleet/apply.ts')).diffFleet(session, subject, flags);
  const target = await subject.open();
  const plan = await new Runner(session, flags, 'prune').show(planOne(session, subject, target, flags));
  if (flags.out)
    await (await import('../running/plan-file.ts')).writePlanFile(flags.out, plan, target.cluster, flags.env);
  return plan.hasChanges ? 1 : 0;
}

export async function applyCommand(
  session: Session,
  given: PlanFlags & { plan?: string; rollbackOnFailure?: boolean },
): Promise<0> {
  session.begin(given.dryRun ? 'Plan' : 'Result', given);
  const planFile = given.plan === undefined ? undefined : await import('../running/plan-file.ts');
  const { saved, byCluster } = (await planFile?.readPlanFile(given.plan ?? '')) ?? {};
  const flags = {
    ...given,
    ...(saved && planFile?.flagsFrom(saved, given, byCluster)),
    wait: given.wait ?? given.rollbackOnFailure,
  };
  const subject = await Subject.of(session, flags, 'source');
  if (subject.isFleet && saved && !byCluster)
    throw new TrueupError({ file: given.plan, message: 'was saved for one cluster, and not for a fleet' });
  if (subject.isFleet) return (await import('./fleet/apply.ts')).applyFleet(session, subject, flags, byCluster);
  const target = await subject.open();
  if (saved) planFile?.checkTarget(saved, target, given.plan ?? '');

  const runner = new Runner(session, flags, 'prune');
  const plan = await runner.show(planOne(session, subject, target, flags, saved));
  try {
    await runner.carryOut(plan);
  } catch (error) {
    if (!flags.rollbackOnFailure || runner.result?.state !== 'failed') throw error;
    const { undo } = await import('./history.ts');
    throw new TrueupError([
      ...problemsOf(error),
      ...(await undo(
        session,
        target.cluster,
        { ...flags, app: target.app, namespace: target.namespace },
        plan,
        runner.result,
      )),
    ]);
  }
  return 0;
}

export async function deleteCommand(
  session: Session,
  flags: RunFlags & { orphan?: boolean; ignoreNotFound?: boolean },
): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const subject = await Subject.of(session, flags, 'app');
  if (subject.isFleet) return (await import('./fleet/apply.ts')).deleteFleet(session, subject, flags);
  const { cluster, ...app } = await subject.open();
  const runner = new Runner(session, flags, 'delete');
  await runner.carryOut(await runner.show(planDelete(cluster, { ...flags, ...app, signal: session.signal })));
  return 0;
}

function planOne(
  session: Session,
  subject: Subject,
  { cluster, app, namespace }: Target,
  flags: PlanFlags,
  reviewed?: SavedPlan,
): Promise<Plan> {
  const { environment } = subject;
  const rendering = { namespace, capabilities: () => subject.capabilitiesOf(cluster) };
  const components = flags.component && environment?.select(flags.component);
  const selection = components && {
    components,
    declaredElsewhere: async () =>
      (await subject.render({
        ...rendering,
        components: environment?.components.filter((name) => !components.includes(name)),
      })) as KubeObject[],
  };
  const description = components && `only ${components.join(', ')}`;
  const options = {
    ...flags,
    app,
    namespace,
    description,
    readiness: environment?.project.readiness,
    signal: session.signal,
  };
  const client = cluster.client.with({
    onRetry: retryReporter(cluster.client.clock, (message) => session.err.line(['dim', message])),
  });
  return planFor(client, {
    ...requestOf(cluster, options),
    load: async (documentLookup) => subject.render({ ...rendering, documentLookup }),
    selection,
    filters: reviewed && [savedPlanFilter(reviewed)],
  });
}

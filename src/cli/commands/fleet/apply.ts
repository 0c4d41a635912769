// apply, diff, delete and rollback, for an environment that has clusters.

import { unreachableProblem, type UnreachableTarget } from '../../../app/connect.ts';
import { findDepartures, updateRosters, type Departures } from '../../../app/membership.ts';
import { applyPlanner, planEach, planRemoval, type FleetPlan, type Planned } from '../../../app/plan.ts';
import type { RolloutResult } from '../../../app/rollout/rollout.ts';
import { wavesOf, type Wave } from '../../../app/rollout/waves.ts';
import type { SavedPlan } from '../../../app/saved-plan.ts';
import { failOn, problemsOf, TrueupError, type Problem } from '../../../base/errors.ts';
import { Plan } from '../../../engine/plan/plan.ts';
import { savedPlanFilter } from '../../../engine/plan/saved-plan-filter.ts';
import type { PlanFlags } from '../../definitions/flags.ts';
import { FleetRunner, type FleetFlags } from '../../running/fleet-runner.ts';
import type { Session } from '../../session.ts';
import { FleetSubject } from '../../subjects/fleet-subject.ts';
import type { Subject } from '../../subjects/subject.ts';

export interface FleetApplyFlags extends PlanFlags, FleetFlags {
  removeFrom?: string[];
  forget?: string[];
  rollbackOnFailure?: boolean;
  out?: string;
  plan?: string;
}

interface Shown {
  readonly runner: FleetRunner;
  readonly planned: readonly Planned[];
  readonly departures: Departures;
}

export async function diffFleet(session: Session, subject: Subject, flags: FleetApplyFlags): Promise<0 | 1> {
  const { runner, planned } = await planAndShow(session, new FleetSubject(session, subject, flags), {
    ...flags,
    skipUnreachable: true,
  });
  if (flags.out && (runner.skipped.length === 0 || flags.skipUnreachable))
    await (await import('../../running/plan-file.ts')).writeFleetPlanFile(flags.out, planned, flags.env);
  failOn(runner.skipped);
  return planned.some(({ plan }) => plan.hasChanges) ? 1 : 0;
}

export async function applyFleet(
  session: Session,
  subject: Subject,
  flags: FleetApplyFlags,
  saved: ReadonlyMap<string, SavedPlan> | undefined,
): Promise<0> {
  const fleetSubject = new FleetSubject(session, subject, flags);
  const { fleet } = fleetSubject;
  const { runner, planned, departures } = await planAndShow(session, fleetSubject, flags, saved);
  const result = await runner.carryOut(wavesOf(fleet));
  if (!flags.dryRun) {
    const isGone = (name: string): boolean =>
      result.clusters.some(({ cluster, state }) => cluster === name && state === 'removed');
    await updateRosters(
      fleet,
      planned,
      departures.remembered.filter(({ name }) => !isGone(name)),
      session.signal,
    );
  }
  const after =
    result.problems.length === 0
      ? []
      : flags.rollbackOnFailure
        ? await undo(session, flags, planned, result)
        : halted(result);
  failOn([...result.problems, ...runner.skipped, ...after]);
  return 0;
}

async function planAndShow(
  session: Session,
  subject: FleetSubject,
  flags: FleetApplyFlags,
  saved?: ReadonlyMap<string, SavedPlan>,
): Promise<Shown> {
  const { fleet, environment } = subject;
  const { removeFrom = [], forget = [] } = flags;
  const { signal } = session;
  if (removeFrom.length > 0 && (flags.out ?? flags.plan ?? flags.component) !== undefined)
    throw new TrueupError('--remove-from cannot be used with -c, or with a saved plan');
  const passedOver = removeFrom.find((name) =>
    fleet.members.some((member) => member.name === name && !subject.selected.includes(member)),
  );
  if (passedOver) throw new TrueupError(`--remove-from names ${passedOver}, which --cluster leaves out`);
  const { reached, unreachable, informants } = await subject.open();
  const shares = await subject.render({ reached: informants, without: removeFrom, signal });
  for (const warning of shares.warnings) session.warn(warning);

  const description = flags.component && `only ${environment.select(flags.component).join(', ')}`;
  const options = { ...flags, description, readiness: environment.project.readiness, signal };
  const { checkTarget } = saved ? await import('../../running/plan-file.ts') : { checkTarget: undefined };
  const planApply = applyPlanner(
    (name) => shares.objects.get(name) ?? [],
    options,
    (name) => ({ selection: shares.selectionOf(name), filters: [saved?.get(name) ?? []].flat().map(savedPlanFilter) }),
  );
  const first = await planEach(reached, (contact) => {
    const reviewed = saved?.get(contact.target.name);
    if (reviewed)
      checkTarget?.(
        reviewed,
        { cluster: contact.cluster, app: contact.app.name, namespace: contact.app.namespace },
        flags.plan ?? '',
      );
    return removeFrom.includes(contact.target.name) ? planRemoval(contact, options) : planApply(contact);
  });
  const departures = await findDepartures(fleet, first.planned, informants, { removeFrom, forget, signal });
  const second = await planEach(departures.leaving, (contact) => planRemoval(contact, options));
  for (const warning of departures.warnings) session.warn(warning);
  for (const cluster of removeFrom.filter((name) => (shares.wouldGet.get(name) ?? 0) > 0))
    session.warn({
      cluster,
      message: 'is still in the project, so the next apply brings the app back',
      hint: 'take it out of clusters',
    });

  const all: FleetPlan = {
    planned: [...first.planned, ...second.planned],
    unreachable: [...first.unreachable, ...second.unreachable],
    problems: [...first.problems, ...second.problems],
  };
  const runner = new FleetRunner(session, flags, 'prune');
  await runner.show(all, unreachable, wavesOf(fleet));
  return { runner, planned: all.planned, departures };
}

function halted({ clusters }: RolloutResult): Problem[] {
  return clusters.some(({ state }) => state === 'halted')
    ? [{ message: 'the rollout is halted', hint: 'running the command again resumes it' }]
    : [];
}

/** Returns what to say after the failure itself. */
async function undo(
  session: Session,
  flags: FleetApplyFlags,
  planned: readonly Planned[],
  failure: RolloutResult,
): Promise<readonly Problem[]> {
  const { planUndo } = await import('../../../app/rollback.ts');
  const rollback = {};
  session.report({ rollback });
  try {
    const plans = await planUndo(planned, failure, { ...flags, signal: session.signal }, (warning) =>
      session.warn(warning),
    );
    const clusters = plans.planned.map(({ contact }) => contact.target.name);
    if (clusters.length + plans.problems.length + plans.unreachable.length === 0)
      return [{ message: 'no cluster has a revision to roll back to' }];
    session.print([[['bold', 'Rolling back.']]]);
    const runner = new FleetRunner(session, { ...flags, yes: true, skipUnreachable: true }, 'prune', (fields) =>
      Object.assign(rollback, fields),
    );
    // One cluster that cannot go back must not keep the others from it.
    const atOnce: Wave[] = [{ clusters, soak: 0, maxParallel: Infinity }];
    await runner.show({ ...plans, problems: [] }, [], atOnce);
    failOn([...plans.problems, ...(await runner.carryOut(atOnce)).problems, ...runner.skipped]);
    return [{ message: `the rollout failed, and was rolled back in ${clusters.join(', ')}` }];
  } catch (error) {
    return [...problemsOf(error), { message: 'the rollback failed too' }];
  }
}

export async function deleteFleet(
  session: Session,
  subject: Subject,
  flags: FleetFlags & { orphan?: boolean; ignoreNotFound?: boolean },
): Promise<0> {
  const fleetSubject = new FleetSubject(session, subject, flags);
  const { reached, unreachable } = await fleetSubject.open();
  const plans = await planEach(reached, (contact) => planRemoval(contact, { ...flags, signal: session.signal }));
  const isNowhere =
    plans.planned.every(({ plan }) => plan.changes.length === 0 && !Plan.dataOf(plan).parent) &&
    unreachable.length + plans.problems.length === 0;
  if (isNowhere && !flags.ignoreNotFound)
    throw new TrueupError(`none of the clusters has the app "${fleetSubject.fleet.app}"`);
  const { warnings } = await findDepartures(fleetSubject.fleet, plans.planned, reached, {
    removeFrom: [],
    forget: [],
    signal: session.signal,
  });
  for (const warning of warnings)
    session.warn({ ...warning, hint: 'delete it there by itself, with -a and --context' });
  return runOnce(new FleetRunner(session, flags, 'delete'), plans, unreachable, []);
}

export async function rollbackFleet(
  session: Session,
  subject: Subject,
  flags: PlanFlags & FleetFlags,
  revision: number | undefined,
): Promise<0> {
  const { planFleetRollback } = await import('../../../app/rollback.ts');
  const fleetSubject = new FleetSubject(session, subject, flags);
  const { reached, unreachable } = await fleetSubject.open();
  if (reached.length === 0) failOn(unreachable.map(unreachableProblem));
  const plans = await planFleetRollback(reached, revision, { ...flags, signal: session.signal }, (warning) =>
    session.warn(warning),
  );
  // What it returns to has soaked before.
  const waves = wavesOf(fleetSubject.fleet).map((wave) => ({ ...wave, soak: 0 }));
  return runOnce(new FleetRunner(session, flags, 'prune'), plans, unreachable, waves);
}

async function runOnce(
  runner: FleetRunner,
  plans: FleetPlan,
  unreachable: readonly UnreachableTarget[],
  waves: readonly Wave[],
): Promise<0> {
  await runner.show(plans, unreachable, waves);
  failOn([...(await runner.carryOut(waves)).problems, ...runner.skipped]);
  return 0;
}

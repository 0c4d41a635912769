import { problemsOf, type Problem } from '../../base/errors.ts';
import { history, planRollback, planUndo, type RollbackOptions } from '../../engine/history.ts';
import type { Revision } from '../../engine/model/changes.ts';
import { Plan } from '../../engine/plan/plan.ts';
import type { ApplyResult } from '../../engine/run/events.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { parseRevision, type AppFlags, type PlanFlags } from '../definitions/flags.ts';
import { inClusters } from '../running/each-cluster.ts';
import { Runner } from '../running/runner.ts';
import type { Session } from '../session.ts';
import { Subject } from '../subjects/subject.ts';
import { headings, table, type Line, type Span } from '../terminal/stream.ts';
import { describeCounts } from '../views/plan.ts';

const STATE_STYLES = { succeeded: 'green', waiting: 'yellow', failed: 'red' } as const;

export async function historyCommand(session: Session, flags: AppFlags): Promise<0> {
  session.begin('History', flags);
  return inClusters(session, flags, async (cluster, { name: app, namespace }) => {
    const revisions = await history(cluster, { app, namespace, signal: session.signal });
    return { lines: historyLines(revisions), json: { revisions } };
  });
}

function historyLines(revisions: readonly Revision[]): Line[] {
  const heading = headings('REVISION', 'TIME', 'STATE', 'OBJECTS', 'CHANGES');
  const rows = revisions.map(({ number, time, state, objects, changed, description }): Span[] => {
    const what = [describeCounts(changed, 'prune', 'past'), description && `(${description})`]
      .filter(Boolean)
      .join(' ');
    return [String(number), time, [STATE_STYLES[state], state], String(objects), what];
  });
  return rows.length > 0 ? table([heading, ...rows]) : [['No revisions.']];
}

export async function rollbackCommand(session: Session, flags: PlanFlags, [number]: string[]): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const revision = number === undefined ? undefined : parseRevision(number);
  const subject = await Subject.of(session, flags, 'app');
  if (subject.isFleet) return (await import('./fleet/apply.ts')).rollbackFleet(session, subject, flags, revision);
  const { cluster, ...app } = await subject.open();
  const runner = new Runner(session, flags, 'prune');
  const announced = planRollback(cluster, { ...flags, ...app, revision, signal: session.signal }).then((plan) => {
    session.print([[['bold', `This is a ${Plan.dataOf(plan).description}.`.replace(' to ', ' to revision ')]]]);
    return plan;
  });
  await runner.carryOut(await runner.show(announced));
  return 0;
}

/** For `--rollback-on-failure`. Returns what to say after the failure itself. */
export async function undo(
  session: Session,
  cluster: Cluster,
  flags: PlanFlags & Pick<RollbackOptions, 'app'>,
  failed: Plan,
  result: ApplyResult,
): Promise<readonly Problem[]> {
  const rollback = {};
  session.restartTimeout();
  session.report({ rollback });
  try {
    const way = await planUndo(cluster, { ...flags, signal: session.signal }, failed, result);
    if (typeof way === 'string') return [{ message: way }];
    const { revision, plan } = way;
    session.print([[['bold', `Rolling back to revision ${revision}.`]]]);
    const runner = new Runner(session, { ...flags, yes: true }, 'prune', (fields) =>
      Object.assign(rollback, { revision }, fields),
    );
    await runner.carryOut(await runner.show(Promise.resolve(plan)));
    return [{ message: `the apply failed, and the app was rolled back to revision ${revision}` }];
  } catch (error) {
    return [...problemsOf(error), { message: 'the rollback failed too' }];
  }
}

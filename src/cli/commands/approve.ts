// approve: shows the plan that an App holds, and lets exactly that one go ahead.

import { cancelled } from '../../app/index.ts';
import { TrueupError } from '../../base/errors.ts';
import { approve, pendingApprovalOf } from '../../sync/index.ts';
import { planLines } from '../../views/plan.ts';
import { inClusters, type ClusterTask } from '../app.ts';
import type { AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { ask } from '../terminal/confirm.ts';
import type { Line } from '../terminal/stream.ts';
import { outputOf } from './sync-controls.ts';

export function approveCommand(
  session: Session,
  flags: AppFlags & { yes?: boolean; dryRun?: boolean },
  [wanted]: string[],
): Promise<0> {
  session.begin('Order', flags);
  const task: ClusterTask = async (cluster, app, name) => {
    const client = session.clientOf(cluster);
    const pending = await pendingApprovalOf(client, app);
    if (!pending && name) return { lines: [['No plan waits for approval.']], json: {} };
    if (!pending)
      throw new TrueupError({ code: 'NotFound', message: `no plan of the app "${app.name}" waits for approval` });
    const { commit, plan } = pending;
    const { id, counts, changes, hooks, isShortened } = plan;
    if (wanted !== undefined && wanted !== id)
      throw new TrueupError({
        code: 'StalePlan',
        message: `the plan that waits for approval is ${id}, not ${wanted}`,
        hint: 'review the new plan with --dry-run',
      });

    const shown: Line[] = [
      [['bold', `Plan ${id}`], commit ? `, for ${commit}:` : ':'],
      ...(await planLines({ ...plan, hasChanges: true }, 'prune', session.layout)),
      ...(isShortened
        ? [[['yellow', 'The plan is too large to store in full. `trueup diff` shows its fields.']] as Line]
        : []),
    ];
    const json = { plan: id, commit, counts, changes, hooks };
    if (flags.dryRun) return { lines: shown, json };
    const isAsked = !flags.yes && wanted === undefined && session.io.stderr.isTTY;
    if (isAsked) {
      session.err.print(shown);
      if (!(await ask(session, `This will approve the plan${name ? ` in ${name}` : ''}.`, [], false)))
        throw cancelled();
    }
    return outputOf(session, name, await approve(client, app, plan), [...(isAsked ? [] : shown), ['Approved.']], json);
  };
  return inClusters(session, flags, task, true);
}

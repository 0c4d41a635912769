// pause, resume and allow-prune.

import { cancelled } from '../../app/app-plan.ts';
import { plural } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import { allowPrune, heldPruneOf, pause, resume, type ControlResult } from '../../sync/controls.ts';
import { inClusters, type ClusterTask } from '../app.ts';
import type { AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { ask } from '../terminal/confirm.ts';
import type { Line } from '../terminal/stream.ts';

export function pauseCommand(session: Session, flags: AppFlags & { reason?: string }): Promise<0> {
  session.begin('Order', flags);
  return inClusters(session, flags, async (cluster, app, name) => {
    const result = await pause(session.clientOf(cluster), app, flags.reason);
    return outputOf(session, name, result, [
      ['Paused: the sync reports drift, and writes nothing until `trueup resume`.'],
    ]);
  });
}

export function resumeCommand(session: Session, flags: AppFlags): Promise<0> {
  session.begin('Order', flags);
  return inClusters(session, flags, async (cluster, app, name) => {
    const result = await resume(session.clientOf(cluster), app);
    return outputOf(session, name, result ?? { isAcknowledged: true }, [[result ? 'Resumed.' : 'It is not paused.']]);
  });
}

export function allowPruneCommand(session: Session, flags: AppFlags & { yes?: boolean }): Promise<0> {
  session.begin('Order', flags);
  const allow: ClusterTask = async (cluster, app, name) => {
    const held = await heldPruneOf(session.clientOf(cluster), app);
    if (!held && name) return { lines: [['No prune is held back.']], json: { count: 0 } };
    if (!held) throw new TrueupError({ code: 'NotFound', message: `no prune of the app "${app.name}" is held back` });
    const { count, objects } = held;
    const list: Line[] = objects.map((object) => [['red', '- prune   '], describeRef(object)]);
    if (count > objects.length)
      list.push([
        ['dim', `… and ${count - objects.length} more; \`trueup status\` shows all that are no longer declared`],
      ]);
    const isAsked = !flags.yes && session.io.stderr.isTTY;
    if (isAsked) session.err.print(list);
    if (
      isAsked &&
      !(await ask(session, `This will delete ${plural(count, 'object')}${name ? ` in ${name}` : ''}.`, [], false))
    )
      throw cancelled();
    const result = await allowPrune(session.clientOf(cluster), app, held);
    return outputOf(
      session,
      name,
      result,
      [...(isAsked ? [] : list), [`Allowed: ${plural(count, 'object')} may be pruned.`]],
      { count, objects },
    );
  };
  return inClusters(session, flags, allow, true);
}

function outputOf(
  session: Session,
  cluster: string | undefined,
  { isAcknowledged }: ControlResult,
  lines: Line[],
  json: object = {},
): Awaited<ReturnType<ClusterTask>> {
  if (!isAcknowledged)
    session.warn({
      code: 'NoSyncRunning',
      cluster,
      message: 'no sync has answered; the order holds for any that runs later',
    });
  return { lines, json: { ...json, answered: isAcknowledged } };
}

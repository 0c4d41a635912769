// pause, resume and allow-prune.

import { cancelled } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import { allowPrune, heldPruneOf, pause, resume } from '../../sync/index.ts';
import { inClusters, type ClusterTask } from '../app.ts';
import type { AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { ask } from '../terminal/confirm.ts';
import type { Line } from '../terminal/stream.ts';

export function pauseCommand(session: Session, flags: AppFlags & { reason?: string }): Promise<0> {
  session.begin('Order', flags);
  return inClusters(session, flags, async (cluster, app, name) => {
    const lines = [['Paused: the sync reports drift, and writes nothing until `trueup resume`.']];
    return outputOf(session, name, await pause(session.clientOf(cluster), app, flags.reason), lines);
  });
}

export function resumeCommand(session: Session, flags: AppFlags): Promise<0> {
  session.begin('Order', flags);
  return inClusters(session, flags, async (cluster, app, name) => {
    const isAcknowledged = await resume(session.clientOf(cluster), app);
    const verdict = isAcknowledged === undefined ? 'It is not paused.' : 'Resumed.';
    return outputOf(session, name, isAcknowledged ?? true, [[verdict]]);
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
    const more = `… and ${count - objects.length} more; \`trueup status\` shows all that are no longer declared`;
    if (count > objects.length) list.push([['dim', more]]);
    const isAsked = !flags.yes && session.io.stderr.isTTY;
    if (isAsked) {
      session.err.print(list);
      const warning = `This will delete ${plural(count, 'object')}${name ? ` in ${name}` : ''}.`;
      if (!(await ask(session, warning, [], false))) throw cancelled();
    }
    const lines = [...(isAsked ? [] : list), [`Allowed: ${plural(count, 'object')} may be pruned.`]];
    return outputOf(session, name, await allowPrune(session.clientOf(cluster), app, held), lines, { count, objects });
  };
  return inClusters(session, flags, allow, true);
}

export function outputOf(
  session: Session,
  cluster: string | undefined,
  isAcknowledged: boolean,
  lines: Line[],
  json: object = {},
): Awaited<ReturnType<ClusterTask>> {
  const message = 'no sync has answered; the order holds for any that runs later';
  if (!isAcknowledged) session.warn({ code: 'NoSyncRunning', cluster, message });
  return { lines, json: { ...json, answered: isAcknowledged } };
}

// pause, resume and allow-prune.

import { plural } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { allowPrune, heldPruneOf, pause, resume, type Answer } from '../../sync/orders.ts';
import { ask } from '../confirm.ts';
import { inClusters, type ClusterTask } from '../each-cluster.ts';
import type { SubjectFlags } from '../flags.ts';
import type { Session } from '../session.ts';
import type { Line } from '../terminal.ts';

export function pauseCommand(session: Session, flags: SubjectFlags & { reason?: string }): Promise<0> {
  session.begin('Order', flags);
  return inClusters(session, flags, async (cluster, app, name) => {
    const answer = await pause(clientOf(session, cluster), app, flags.reason);
    return told(session, name, answer, [['Paused: the sync reports drift, and writes nothing until `trueup resume`.']]);
  });
}

export function resumeCommand(session: Session, flags: SubjectFlags): Promise<0> {
  session.begin('Order', flags);
  return inClusters(session, flags, async (cluster, app, name) => {
    const answer = await resume(clientOf(session, cluster), app);
    return told(session, name, answer ?? 'obeyed', [[answer ? 'Resumed.' : 'It is not paused.']]);
  });
}

export function allowPruneCommand(session: Session, flags: SubjectFlags & { yes?: boolean }): Promise<0> {
  session.begin('Order', flags);
  const allow: ClusterTask = async (cluster, app, name) => {
    const held = await heldPruneOf(clientOf(session, cluster), app);
    if (!held && name) return { lines: [['No prune is held back.']], json: { count: 0 } };
    if (!held) throw new TrueupError(`no prune of the app "${app.name}" is held back`);
    const { count, objects } = held;
    const list: Line[] = objects.map((object) => [['red', '- prune   '], describeRef(object)]);
    if (count > objects.length)
      list.push([
        ['dim', `… and ${count - objects.length} more; \`trueup status\` shows all that are no longer declared`],
      ]);
    const isAsked = !flags.yes && process.stderr.isTTY;
    if (isAsked) session.err.print(list);
    if (
      isAsked &&
      !(await ask(session, `This will delete ${plural(count, 'object')}${name ? ` in ${name}` : ''}.`, [], false))
    )
      throw new TrueupError('cancelled, and nothing was written');
    const answer = await allowPrune(clientOf(session, cluster), app, held);
    return told(
      session,
      name,
      answer,
      [...(isAsked ? [] : list), [`Allowed: ${plural(count, 'object')} may be pruned.`]],
      { count, objects },
    );
  };
  return inClusters(session, flags, allow, true);
}

function clientOf({ signal }: Session, { client }: Cluster): Client {
  return client.with({ signal });
}

function told(
  session: Session,
  cluster: string | undefined,
  answer: Answer,
  lines: Line[],
  json: object = {},
): Awaited<ReturnType<ClusterTask>> {
  if (answer === 'unheard')
    session.warn({ cluster, message: 'no sync has answered; the order holds for any that runs later' });
  return { lines, json: { ...json, answered: answer === 'obeyed' } };
}

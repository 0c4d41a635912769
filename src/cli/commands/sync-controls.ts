// pause, resume and allow-prune.

import { cancelled } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { describeRef, TrueupError } from '../../base/errors.ts';
import type { HeldPrune } from '../../engine/index.ts';
import { checkName, refOf } from '../../objects/identity.ts';
import { allowPrune, heldPruneOf, pause, resume } from '../../sync/index.ts';
import { inClusters, type ClusterTask } from '../app.ts';
import type { AppFlags } from '../definitions/flags.ts';
import type { Session } from '../session.ts';
import { ask } from '../terminal/confirm.ts';
import type { Line } from '../terminal/stream.ts';

type AllowPruneFlags = AppFlags & { appset?: string; yes?: boolean };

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

export function allowPruneCommand(session: Session, flags: AllowPruneFlags): Promise<0> {
  session.begin('Order', flags);
  if (flags.appset !== undefined) return allowRemovalOfApps(session, flags, flags.appset);
  const allow: ClusterTask = async (cluster, app, name) => {
    const held = await heldPruneOf(session.clientOf(cluster), app);
    if (!held && name) return { lines: [['No prune is held back.']], json: { count: 0 } };
    if (!held) throw new TrueupError({ code: 'NotFound', message: `no prune of the app "${app.name}" is held back` });
    const { count, objects } = held;
    const lines = await confirmPrune(session, flags, held, {
      where: name ? ` in ${name}` : '',
      more: '; `trueup status` shows all that are no longer declared',
    });
    return outputOf(session, name, await allowPrune(session.clientOf(cluster), app, held), lines, { count, objects });
  };
  return inClusters(session, flags, allow, true);
}

async function allowRemovalOfApps(session: Session, flags: AllowPruneFlags, name: string): Promise<0> {
  const { allowAppSetPrune, readAppSet } = await (await import('../../server/index.ts')).loadAppSetControls();
  const cluster = await session.connect(flags);
  const [client, { namespace = cluster.namespace }] = [session.clientOf(cluster), flags];
  const appSet = await readAppSet(client, {
    namespace: checkName(namespace, 'a namespace'),
    name: checkName(name, 'an AppSet'),
  });
  session.announce(cluster, `AppSet ${name} in namespace ${namespace}`);
  const held = appSet.status?.heldPrune;
  if (!held) throw new TrueupError({ code: 'NotFound', message: `no prune of the AppSet "${name}" is held back` });
  const objects = held.apps.map((app) => ({ ...refOf(appSet), kind: 'App', name: app }));
  const lines = await confirmPrune(session, flags, { count: held.count, objects });
  const answered = await allowAppSetPrune(client, appSet, held.id);
  const message =
    'no server has answered; the approval is stored, and stays valid while the same Apps are to be removed';
  if (!answered) session.warn({ code: 'NoSyncRunning', message });
  session.report({ appset: name, namespace, count: held.count, objects, answered });
  session.print(lines);
  return 0;
}

/** Asks on a terminal. Returns what is left to print once the prune is allowed. */
async function confirmPrune(
  session: Session,
  { yes }: AllowPruneFlags,
  { count, objects }: Pick<HeldPrune, 'count' | 'objects'>,
  { where = '', more = '' } = {},
): Promise<Line[]> {
  const list: Line[] = objects.map((object) => [['red', '- prune   '], describeRef(object)]);
  if (count > objects.length) list.push([['dim', `… and ${count - objects.length} more${more}`]]);
  const isAsked = !yes && session.io.stderr.isTTY;
  if (isAsked) {
    session.err.print(list);
    if (!(await ask(session, `This will delete ${plural(count, 'object')}${where}.`, [], false))) throw cancelled();
  }
  return [...(isAsked ? [] : list), [`Allowed: ${plural(count, 'object')} may be pruned.`]];
}

export function outputOf(
  session: Session,
  cluster: string | undefined,
  isAcknowledged: boolean,
  lines: Line[],
  json: object = {},
): Awaited<ReturnType<ClusterTask>> {
  const message = 'no sync has answered; the request is stored, and a sync that starts later will follow it';
  if (!isAcknowledged) session.warn({ code: 'NoSyncRunning', cluster, message });
  return { lines, json: { ...json, answered: isAcknowledged } };
}

// state restore, and state move.

import { cancelled } from '../../../app/index.ts';
import { describeDuration } from '../../../base/clock.ts';
import { TrueupError } from '../../../base/errors.ts';
import { countActions } from '../../../engine/index.ts';
import {
  abortMove,
  moveOptionsOf,
  planMove,
  restoreCheckpoint,
  restoreNamespaceOf,
  runMove,
  stateClient,
  type MoveOptions,
  type MovePhase,
  type RestorePlan,
} from '../../../state/index.ts';
import { changeLines, describeCounts } from '../../../views/plan.ts';
import type { Session } from '../../session.ts';
import { ask } from '../../terminal/confirm.ts';
import { layoutWithFlags } from '../../views/layout.ts';
import { readCheckpoint, requestFrom, type SaveFlags, type StoreFlags } from './shared.ts';

interface TransferFlags {
  allowIncomplete?: boolean;
  dryRun?: boolean;
}

interface MoveFlags extends SaveFlags, TransferFlags {
  to: string;
  toNamespace?: string;
  deleteSource?: boolean;
  allowDataLoss?: boolean;
  abort?: boolean;
  destinationGone?: boolean;
  yes?: boolean;
  timeout?: number;
}

async function show(session: Session, { changes, warnings }: RestorePlan): Promise<void> {
  for (const warning of warnings) session.warn(warning);
  const counts = countActions(changes.map(({ action }) => action));
  session.report({ counts, changes });
  session.print([
    ...(await changeLines(changes, 'delete', layoutWithFlags())),
    [['bold', 'Plan'], `: ${describeCounts(counts, 'delete', 'future') || 'nothing'}.`],
  ]);
}

export async function restoreCommand(
  session: Session,
  flags: StoreFlags & TransferFlags,
  [name = '']: string[],
): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', flags);
  const [checkpoint, cluster] = await Promise.all([readCheckpoint(session, flags, name), session.connect(flags)]);
  const namespace = restoreNamespaceOf(checkpoint, flags);
  session.announce(cluster, `checkpoint ${name} of ${checkpoint.time}${namespace && ` to namespace ${namespace}`}`);
  const { allowIncomplete = false, dryRun = false } = flags;
  let started = 0;
  const onPlan = async (plan: RestorePlan): Promise<void> => {
    await show(session, plan);
    started = performance.now();
  };
  await restoreCheckpoint(stateClient(cluster, session.signal), checkpoint, {
    namespace,
    allowIncomplete,
    dryRun,
    onPlan,
  });
  if (dryRun) return 0;
  session.print([
    [['bold', 'Restored'], `, verified and resumed in ${describeDuration(Math.round(performance.now() - started))}.`],
  ]);
  return 0;
}

const DOING: Partial<Record<MovePhase, string>> = {
  pausing: 'pausing the source, and saving it',
  restoring: 'restoring and verifying the destination',
  resuming: 'resuming the destination',
  deleting: 'removing the source',
  returning: 'pausing the destination, and handing its state back',
  withdrawing: "removing the destination's objects",
  releasing: 'resuming the source',
};

export async function moveCommand(session: Session, flags: MoveFlags, [name = '']: string[]): Promise<0> {
  session.begin(flags.dryRun ? 'Plan' : 'Result', { output: flags.output });
  const { to, deleteSource = false } = flags;
  if (flags.destinationGone && !flags.abort)
    throw new TrueupError({ code: 'InvalidArgument', message: '--destination-gone needs --abort' });
  const [from, there] = await Promise.all([session.connect(flags), session.open({ ...flags, context: to })]);
  const { toNamespace, allowIncomplete, allowDataLoss, timeout } = flags;
  const request = await requestFrom(session, { ...flags, store: flags.store ?? to });
  const asked = { ...request, name, to: there, toNamespace, deleteSource, allowIncomplete, allowDataLoss, timeout };
  const move = await moveOptionsOf(from, asked, !flags.abort);
  // Without a flag, the kinds may yet turn out to be cluster-scoped.
  const isNamespaced = flags.namespace ?? toNamespace;
  const route = isNamespaced
    ? `of namespace ${move.source.namespace} to ${to}/${move.destination.namespace}`
    : `to ${to}`;
  session.announce(from, `move ${name} ${route}`);
  const options: MoveOptions = {
    ...move,
    onWaiting: (message) => session.err.line(['dim', `waiting: ${message}`]),
    onWarning: (warning) => session.warn(warning),
    onPhase: (phase) => DOING[phase] && session.err.line(DOING[phase]),
    approve: async (plan) => {
      await show(session, plan);
      const warning = `This will pause these objects in ${from.context}${deleteSource ? ', and later remove them there' : ''}.`;
      if (!flags.yes && !(await ask(session, warning, [], false))) throw cancelled();
    },
  };
  if (flags.dryRun) return show(session, (await planMove(options)).plan).then(() => 0);

  const risk = `If the operator in ${to} ever runs again, both clusters will reconcile the objects.`;
  if (flags.destinationGone && !flags.yes && !(await ask(session, risk, [], false))) throw cancelled();
  const outcome = flags.abort
    ? await abortMove(options, flags.destinationGone ?? false).then(() => 'aborted' as const)
    : await runMove(options);
  session.report({ state: outcome });
  const rest =
    outcome === 'deleted'
      ? 'The source has been removed.'
      : 'The source stays paused, until --delete-source or --abort.';
  session.print([
    outcome === 'aborted'
      ? [['bold', 'Aborted'], `: ${from.context} has control.`]
      : [['bold', 'Moved'], `: ${to} has control. ${rest}`],
  ]);
  return 0;
}

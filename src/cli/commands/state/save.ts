// state save, and state watch.

import { plural } from '../../../base/collections.ts';
import {
  describeScope,
  loadCheckpointWatcher,
  saveCheckpoint,
  saveOptionsOf,
  stateClient,
} from '../../../state/index.ts';
import type { ServiceFlags } from '../../service.ts';
import type { Session } from '../../session.ts';
import { describeBytes, requestFrom, type SaveFlags } from './shared.ts';

async function prepare(session: Session, flags: SaveFlags, name: string) {
  const request = { ...(await requestFrom(session, flags)), name };
  const cluster = await session.connect(flags);
  return { cluster, options: await saveOptionsOf(cluster, request) };
}

/** Exits with 1 if what it has saved is incomplete. */
export async function saveCommand(session: Session, flags: SaveFlags, [name = '']: string[]): Promise<0 | 1> {
  session.begin('Checkpoint', flags);
  const { cluster, options } = await prepare(session, flags, name);
  const { store } = options;
  // Without the flag, the kinds may yet turn out to be cluster-scoped.
  session.announce(cluster, `checkpoint ${name}${flags.namespace ? ` of namespace ${flags.namespace}` : ''}`);
  const { checkpoint, revision, bytesWritten, warnings } = await saveCheckpoint(
    stateClient(cluster, session.signal),
    options,
  );
  for (const warning of warnings) session.warn(warning);
  const { namespace } = checkpoint;
  const [objects, complete] = [checkpoint.entries.size, checkpoint.missing.length === 0];
  session.report({
    checkpoint: { name, id: checkpoint.id, time: checkpoint.time, namespace, complete, revision, objects },
    bytesWritten,
  });
  const scope = namespace === flags.namespace ? '' : ` of ${describeScope(namespace)}`;
  const where = `${plural(objects, 'object')}${scope} in ${store.description}${revision ? `, revision ${revision}` : ''}`;
  const verdict = bytesWritten === 0 ? 'No changes' : complete ? 'Saved' : 'Saved, but incomplete';
  session.print([
    [['bold', verdict], `: ${where}${bytesWritten > 0 ? `; ${describeBytes(bytesWritten)} written` : ''}.`],
  ]);
  return complete ? 0 : 1;
}

export async function watchCommand(
  session: Session,
  flags: SaveFlags & ServiceFlags,
  [name = '']: string[],
): Promise<0> {
  const { cluster, options } = await prepare(session, flags, name);
  const [{ runService }, { watchCheckpoint }] = await Promise.all([
    import('../../service.ts'),
    loadCheckpointWatcher(),
  ]);
  return runService(session, flags, async (runtime) => {
    const { context, server } = cluster;
    runtime.log.write('info', 'starting', { checkpoint: name, namespace: options.namespace, context, server });
    return watchCheckpoint(runtime, stateClient(cluster, session.signal), {
      ...options,
      leaderElect: flags.leaderElect,
    });
  });
}

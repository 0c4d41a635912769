// state save, and state watch.

import { plural } from '../../../base/collections.ts';
import { TrueupError } from '../../../base/errors.ts';
import { discover } from '../../../kube/discovery.ts';
import { checkName } from '../../../objects/identity.ts';
import { RuleResolver } from '../../../state/policy/rules.ts';
import { takeSnapshot, directReader } from '../../../state/save/snapshot.ts';
import { saveSnapshot } from '../../../state/save/save.ts';
import type { ServiceFlags } from '../../service.ts';
import type { Session } from '../../session.ts';
import { clientOf, describeBytes, policiesFrom, storeOpener, type SaveFlags } from './shared.ts';

async function prepare(session: Session, flags: SaveFlags, name: string) {
  const policies = await policiesFrom(flags);
  if (policies.length === 0) throw new TrueupError({ message: 'no kind is named', hint: 'pass --kind or --policy' });
  const saving = {
    name: checkName(name, 'a checkpoint'),
    encrypts: Boolean(flags.recipient),
    plaintext: flags.plaintext,
    startOver: flags.startOver,
  };
  const [openStore, cluster] = [await storeOpener(session, flags, true), await session.connect(flags)];
  return {
    policies,
    saving,
    openStore,
    cluster,
    client: clientOf(session, cluster),
    namespace: checkName(flags.namespace ?? cluster.namespace, 'a namespace'),
  };
}

/** Exits with 1 if what it has saved is incomplete. */
export async function saveCommand(session: Session, flags: SaveFlags, [name = '']: string[]): Promise<0 | 1> {
  session.begin('Checkpoint', flags);
  const { policies, saving, openStore, cluster, client, namespace } = await prepare(session, flags, name);
  session.announce(cluster, `checkpoint ${name} of namespace ${namespace}`);
  const [store, source] = [
    openStore(),
    directReader(client, namespace, new RuleResolver(client, await discover(client), policies)),
  ];
  const { checkpoint, revision, bytesWritten, warnings } = await saveSnapshot(
    { ...saving, store, now: client.clock.now() },
    () => takeSnapshot(source),
  );
  for (const warning of warnings) session.warn(warning);
  const [objects, complete] = [checkpoint.entries.size, checkpoint.missing.length === 0];
  session.report({
    checkpoint: { name, id: checkpoint.id, time: checkpoint.time, namespace, complete, revision, objects },
    bytesWritten,
  });
  const where = `${plural(objects, 'object')} in ${store.description}${revision ? `, revision ${revision}` : ''}`;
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
  const { policies, saving, openStore, cluster, client, namespace } = await prepare(session, flags, name);
  const [{ runService }, { runWithLeaderElection: runTerms }, { CheckpointWatcher: CheckpointWatcher }] =
    await Promise.all([
      import('../../service.ts'),
      import('../../../runtime/service.ts'),
      import('../../../state/save/watcher.ts'),
    ]);
  return runService(session, flags, async (runtime) => {
    runtime.log.write('info', 'starting', {
      checkpoint: name,
      namespace,
      context: cluster.context,
      server: cluster.server,
    });
    const election = flags.leaderElect ? { lease: { namespace, name: `trueup.${name}.watch` } } : undefined;
    return runTerms(runtime, client, election, (leading) => {
      const { signal, beforeWrite } = leading.policy;
      const store = openStore((store) => store.with({ signal, beforeWrite }));
      return new CheckpointWatcher(runtime, leading, { ...saving, namespace, policies, store });
    });
  });
}

// Compares a checkpoint with the live objects.

import { sortedUnique } from '../base/collections.ts';
import { describeDifferences, type Change } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { diffObjects } from '../objects/diff.ts';
import { parseRefKey } from '../objects/identity.ts';
import type { Checkpoint } from './checkpoint.ts';
import { newOwnerUids, relocated, withNewUids } from './restore/relocate.ts';
import { directReader, takeSnapshot } from './save/snapshot.ts';

/** The changes that lead from the checkpoint to the cluster, leaving out those that a restore makes on purpose. */
export async function diffCheckpoint(
  client: Client,
  { entries, kinds, namespace: savedIn }: Checkpoint,
  namespace: string,
): Promise<Change[]> {
  const { objects } = await takeSnapshot(await directReader(client, namespace, kinds));
  return sortedUnique(entries.keys(), objects.keys()).map((key): Change => {
    const [saved, live] = [entries.get(key), objects.get(key)];
    const object = { ...parseRefKey(key), namespace };
    if (!saved || !live) return { action: saved ? 'delete' : 'create', object, fields: [], notes: [] };
    const uids = newOwnerUids(saved, (owner) => objects.get(owner)?.entry.uid);
    const was = withNewUids(relocated(saved, live.rule, savedIn, namespace), uids);
    const is = relocated(live.entry, live.rule, namespace, namespace);
    const fields = describeDifferences(diffObjects(was, is), was, is);
    return { action: fields.length > 0 ? 'update' : 'unchanged', object, fields, notes: [] };
  });
}

// Compares a checkpoint with the live objects.

import { sortedUnique } from '../base/collections.ts';
import { describeDifferences, type Change } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { diffObjects } from '../objects/diff.ts';
import { refOf } from '../objects/identity.ts';
import { refIn, type Checkpoint } from './checkpoint.ts';
import { checkRelocatable, newOwnerUids, relocated, withNewUids } from './restore/relocate.ts';
import { directReader } from './save/reader.ts';
import { takeSnapshot } from './save/snapshot.ts';
import { TextPool } from './text-pool.ts';

/** The changes that lead from the checkpoint to the cluster, leaving out those that a restore makes on purpose. */
export async function diffCheckpoint(client: Client, checkpoint: Checkpoint, namespace: string): Promise<Change[]> {
  const { entries, kinds, namespace: savedIn } = checkpoint;
  checkRelocatable(checkpoint, savedIn, namespace);
  const { objects } = await takeSnapshot(await directReader(client, namespace, kinds, new TextPool(entries)));
  return sortedUnique(entries.keys(), objects.keys()).map((key): Change => {
    const [saved, live] = [entries.get(key), objects.get(key)];
    const object = live ? refOf(live.object) : refIn({ kinds, namespace }, key);
    if (!saved || !live) return { action: saved ? 'delete' : 'create', object, fields: [], notes: [] };
    const uids = newOwnerUids(saved, (owner) => objects.get(owner)?.entry.uid);
    const was = withNewUids(relocated(saved, live.rule, savedIn, namespace), uids);
    const is = relocated(live.entry, live.rule, namespace, namespace);
    const fields = describeDifferences(diffObjects(was, is), was, is);
    return { action: fields.length > 0 ? 'update' : 'unchanged', object, fields, notes: [] };
  });
}

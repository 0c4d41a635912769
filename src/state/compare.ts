// A checkpoint beside what is live. Pure.

import { sortedUnique } from '../base/collections.ts';
import type { Change } from '../engine/model/changes.ts';
import { describeDifferences } from '../engine/resource/field-changes.ts';
import { diffObjects } from '../objects/diff.ts';
import { parseRefKey } from '../objects/identity.ts';
import { localKey, type Checkpoint } from './checkpoint.ts';
import { relocated, withNewUids } from './restore/relocate.ts';
import type { NamespaceSnapshot } from './save/snapshot.ts';

/** As the change from the checkpoint to the cluster. What a restore changes on purpose is no difference. */
export function compareWithLive(
  { entries, namespace: savedIn }: Checkpoint,
  { objects, namespace }: NamespaceSnapshot,
): Change[] {
  return sortedUnique(entries.keys(), objects.keys()).map((key): Change => {
    const [saved, live] = [entries.get(key), objects.get(key)];
    const object = { ...parseRefKey(key), namespace };
    if (!saved || !live) return { action: saved ? 'delete' : 'create', object, fields: [], notes: [] };
    const uids = (saved.owners ?? []).map(
      (owner) => [owner.uid, objects.get(localKey(owner, owner.name))?.entry.uid ?? owner.uid] as const,
    );
    const [was, is] = [
      withNewUids(relocated(saved, live.rule, savedIn, namespace), new Map(uids)),
      relocated(live.entry, live.rule, namespace, namespace),
    ];
    const fields = describeDifferences(diffObjects(was, is), was, is);
    return { action: fields.length > 0 ? 'update' : 'unchanged', object, fields, notes: [] };
  });
}

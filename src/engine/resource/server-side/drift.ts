// Finds drift from metadata alone: whoever changes or removes a field of ours takes it out of our `managedFields`.

import { difference, fieldsOf, ourEntry, type FieldPath } from '../../../objects/fields.ts';
import type { FieldsV1, ObjectMeta } from '../../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../../objects/well-known.ts';
import type { InventoryEntry } from '../../model/inventory.ts';

export function entryFor(metadata: ObjectMeta, ignored: readonly FieldPath[] = [], autoscaled = false): InventoryEntry {
  const ours = ourEntry(metadata);
  return {
    uid: metadata.uid ?? '',
    digest: metadata.annotations?.[DIGEST_ANNOTATION] ?? '',
    time: ours?.time ?? '',
    fields: JSON.stringify(ours?.fieldsV1 ?? {}),
    ...(ignored.length > 0 && { ceded: ignored }),
    ...(autoscaled && { autoscaled }),
  };
}

/**
 * The fields that have been taken from us since `entry` was made: none if the object is as we left it. If the
 * metadata cannot show which fields, the result says why not.
 */
export function lostFields(entry: InventoryEntry, metadata: ObjectMeta): FieldPath[] | 'recreated' | 'rewritten' {
  if (metadata.uid !== entry.uid) return 'recreated';
  const ours = ourEntry(metadata);
  if (!ours || ours.time !== entry.time) return 'rewritten';
  let lost: FieldPath[] = [];
  if (JSON.stringify(ours.fieldsV1) !== entry.fields) {
    const [before, now] = [fieldsOf({ fieldsV1: JSON.parse(entry.fields) as FieldsV1 }), fieldsOf(ours)];
    if (difference(now, before).length > 0) return 'rewritten';
    lost = difference(difference(before, now), new Set(entry.ceded));
  }
  return lost.length === 0 && metadata.annotations?.[DIGEST_ANNOTATION] !== entry.digest ? 'rewritten' : lost;
}

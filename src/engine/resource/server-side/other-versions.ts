// An entry of `managedFields` names its fields as they are in the API version that its manager used.

import { groupBy } from '../../../base/collections.ts';
import { tolerate } from '../../../kube/api-error.ts';
import {
  difference,
  fieldsOf,
  locateField,
  removeFields,
  toFieldsV1,
  type FieldPath,
} from '../../../objects/fields.ts';
import { undeclaredFields } from '../../../objects/merging/server-side.ts';
import type { KubeObject, ManagedFieldsEntry } from '../../../objects/types.ts';
import { dryRunWhole, MOST_SUSPECTS, type DryRun } from './dry-run.ts';
import { withContents } from './field-takeover.ts';

/** `live` with every entry in its own version, for when one of the others has been removed from the CRD. */
export function inOneVersion(live: KubeObject): KubeObject {
  const byManager = groupBy(live.metadata.managedFields ?? [], ({ manager, operation, subresource }) =>
    JSON.stringify([manager, operation, subresource]),
  );
  const managedFields = [...byManager.values()].map((entries): ManagedFieldsEntry => ({
    ...entries.at(-1),
    apiVersion: live.apiVersion,
    fieldsV1: toFieldsV1(fieldsOf(...entries)),
  }));
  return { ...live, metadata: { ...live.metadata, managedFields } };
}

/**
 * Our version's names for the `inherited` fields that have another name in the previous tool's version. Only the server
 * can convert them: if a dry run that removes an undeclared field takes one of those from its manager, they are the same.
 */
export async function renamedFields(dryRun: DryRun, inherited: readonly FieldPath[]): Promise<FieldPath[]> {
  const { live, body } = dryRun;
  const inOtherVersions = ({ metadata }: KubeObject): Set<FieldPath> =>
    fieldsOf(...(metadata.managedFields ?? []).filter(({ apiVersion }) => apiVersion !== live.apiVersion));
  const foreign = inOtherVersions(live);
  const renamed = inherited.filter((field) => foreign.has(field) && !locateField(live, field));
  if (renamed.length === 0) return [];
  const suspects = undeclaredFields(live, body).filter((field) => !/^f:(metadata|status)/.test(field));
  const matches = suspects.slice(0, MOST_SUSPECTS).map(async (field) => {
    const after = await dryRunWhole(dryRun, removeFields(live, [field])).catch(tolerate(400, 403, 422));
    return after && difference(renamed, inOtherVersions(after)).length > 0 ? withContents(field, live.metadata) : [];
  });
  return (await Promise.all(matches)).flat();
}

// What an existing object will look like after our write, from dry runs wherever the server allows them.

import { ApiError, rejectionOf } from '../../../kube/api-error.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { WriteOptions, Writer } from '../../../kube/writer.ts';
import { parsePath, type Path } from '../../../objects/data/path.ts';
import { equal } from '../../../objects/data/values.ts';
import { asStored } from '../../../objects/diff.ts';
import { pathOf, removeFields, type FieldPath } from '../../../objects/fields.ts';
import { mergeDeclared, undeclaredFields } from '../../../objects/merging/server-side.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { saysImmutable } from '../../model/rejections.ts';
import { sendApply } from './apply-request.ts';
import { removedFields, withContents } from './field-takeover.ts';
import { emptiesSomething, wholePatch } from './nulls.ts';

export interface DryRunResult {
  readonly after: KubeObject;
  readonly takeover: readonly FieldPath[];
  /** The fields among `takeover` that made a declared field invalid. */
  readonly blockers: readonly FieldPath[];
  readonly warnings: readonly string[];
  /** An apply would not give `after`, so the object must first be patched to this. */
  readonly whole?: KubeObject;
}

/** Bounds the dry runs spent on one object. */
export const MOST_SUSPECTS = 40;

/** One object's update: `body` is what would be applied over `live`. */
export interface DryRun {
  readonly writer: Writer;
  readonly resource: Resource;
  readonly live: KubeObject;
  readonly body: KubeObject;
  readonly isFinal: WriteOptions['isFinal'];
  /** The `managedFields` of `live` are not the stored ones, over which the server can apply nothing. */
  readonly repairsManagedFields: boolean;
}

export async function dryRunApply(dryRun: DryRun, takeover: readonly FieldPath[]): Promise<DryRunResult> {
  const { writer, resource, live, isFinal } = dryRun;
  const body = { ...dryRun.body, metadata: { ...dryRun.body.metadata, uid: live.metadata.uid } };
  if (emptiesSomething(body, removedFields(live, body, takeover))) {
    const whole = merged(dryRun, takeover);
    return { after: await dryRunWhole(dryRun, whole), takeover, blockers: [], warnings: [], whole };
  }
  if (dryRun.repairsManagedFields)
    return { after: await dryRunWhole(dryRun, merged(dryRun, takeover)), takeover, blockers: [], warnings: [] };
  const applied = await sendApply(writer, resource, body, { dryRun: true, isFinal }).catch(rejectionOf);
  if (applied instanceof ApiError) {
    if (applied.status !== 422 || saysImmutable(applied)) throw applied;
    return withoutBlockers(dryRun, takeover, applied);
  }
  // The takeover has not been written, so the dry run still has those fields. They are removed here.
  const after = await afterTakeover(dryRun, applied.body, takeover);
  return { after, takeover, blockers: [], warnings: applied.warnings };
}

/** `after`, once these fields have been taken over and removed, and the server has put its defaults back. */
export async function afterTakeover(
  dryRun: DryRun,
  after: KubeObject,
  fields: readonly FieldPath[],
): Promise<KubeObject> {
  if (fields.length === 0) return after;
  const stripped = removeFields(after, removedFields(dryRun.live, dryRun.body, fields));
  return equal(stripped, after) ? after : { ...(await dryRunWhole(dryRun, stripped)), metadata: stripped.metadata };
}

/** Our best guess, for when the server cannot be asked. */
export function guessResult(dryRun: DryRun, takeover: readonly FieldPath[]): KubeObject {
  return asStored(merged(dryRun, takeover), dryRun.live) as KubeObject;
}

function merged({ live, body }: DryRun, takeover: readonly FieldPath[]): KubeObject {
  return mergeDeclared(removeFields(live, removedFields(live, body, takeover)), body, live);
}

/**
 * A field that is not ours can make the declared ones invalid: a default for another strategy, a `value` set by
 * hand beside our `valueFrom`. Tries the undeclared fields near each rejected path, and keeps the removals that help.
 */
async function withoutBlockers(
  dryRun: DryRun,
  inherited: readonly FieldPath[],
  rejection: ApiError,
): Promise<DryRunResult> {
  const { live, body } = dryRun;
  const rejectedPaths = rejection.causes.flatMap(({ field }) => [parsePath(field) ?? []]);
  const suspects = undeclaredFields(live, body)
    .map((field) => ({ field, distance: Math.min(...rejectedPaths.map((path) => distance(pathOf(field), path))) }))
    .filter((suspect) => suspect.distance <= 2)
    .sort((a, b) => a.distance - b.distance)
    .slice(0, MOST_SUSPECTS);

  let [blockers, remaining]: [FieldPath[], ApiError] = [[], rejection];
  for (const tried of [...(inherited.length > 0 ? [[]] : []), ...suspects.map(({ field }) => [field])]) {
    const candidates = [...blockers, ...tried];
    const takeover = [...inherited, ...candidates.flatMap((field) => withContents(field, live.metadata))];
    const after = await dryRunWhole(dryRun, merged(dryRun, takeover)).catch(rejectionOf);
    if (!(after instanceof ApiError)) return { after, takeover, blockers: candidates, warnings: [] };
    if (after.status !== 422) throw after;
    if (after.causes.length < remaining.causes.length) [blockers, remaining] = [candidates, after];
  }
  throw remaining;
}

/** What the server would store if the object were patched to `object`. */
export async function dryRunWhole(dryRun: DryRun, object: KubeObject): Promise<KubeObject> {
  const { writer, resource, live, isFinal, repairsManagedFields } = dryRun;
  const repair = { op: 'add', path: '/metadata/managedFields', value: live.metadata.managedFields };
  const patch = [...wholePatch(live, object), ...(repairsManagedFields ? [repair] : [])];
  return (await writer.patch(resource, object.metadata, patch, { dryRun: true, isFinal })).body;
}

/** How many steps up from a rejected path one must go to reach a field's parent. List positions are not compared. */
function distance(field: Path, rejectedPath: Path): number {
  const parent = field.slice(0, -1);
  const encloses =
    parent.length > 0 &&
    parent.every((step, index) =>
      typeof step === 'string' ? step === rejectedPath[index] : typeof rejectedPath[index] === 'number',
    );
  if (!encloses || field[0] === 'metadata' || field[0] === 'status') return Infinity;
  return field.at(-1) === rejectedPath[parent.length] ? 0 : Math.max(rejectedPath.length - parent.length, 1);
}

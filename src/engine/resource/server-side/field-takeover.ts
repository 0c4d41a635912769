// Server-side apply removes only fields that are ours alone. To remove any other, we first take it over, by a
// patch to `managedFields` that moves it into our entry and changes nothing else. This file chooses which. Pure.

import { tryParseJson } from '../../../objects/data/json.ts';
import {
  difference,
  fieldFrom,
  fieldsOf,
  isOurEntry,
  isWithin,
  locateField,
  namedField,
  ourEntry,
  stepsOf,
  toFieldsV1,
  withEnclosingMaps,
  type FieldPath,
} from '../../../objects/fields.ts';
import type { FieldsV1, KubeObject, ManagedFieldsEntry, ObjectMeta } from '../../../objects/types.ts';
import { FIELD_MANAGER, LAST_APPLIED_ANNOTATION } from '../../../objects/well-known.ts';

/** Tools whose fields are an earlier declaration of the object, which ours supersedes. */
const PREDECESSOR =
  /^(kubectl(-client-side-apply|-last-applied)?|helm|helm-controller|kustomize-controller|argocd-controller)$/;
/** These managers created the object, and may have set what no manifest has, such as a Secret's generated key. */
const CREATOR = /^(kubectl-create|kubectl-replace|before-first-apply|trueup-state)$/;
const HAND_EDITOR = /^kubectl(-|$)/;

export const LAST_APPLIED = namedField('metadata', 'annotations', LAST_APPLIED_ANNOTATION);
const FLUX_LABELS = ['name', 'namespace'].map((label) =>
  namedField('metadata', 'labels', `kustomize.toolkit.fluxcd.io/${label}`),
);

function entriesBy({ managedFields = [] }: ObjectMeta, manager: RegExp): ManagedFieldsEntry[] {
  return managedFields.filter((entry) => !entry.subresource && manager.test(entry.manager ?? ''));
}

export function predecessorsOf(metadata: ObjectMeta): string[] {
  return [...new Set(entriesBy(metadata, PREDECESSOR).map(({ manager = '' }) => manager))];
}

/** Leaves out the fields that a third manager also owns, since those must stay. */
function heldOnlyBy(
  entries: readonly ManagedFieldsEntry[],
  fields: Iterable<FieldPath>,
  metadata: ObjectMeta,
): FieldPath[] {
  const others = metadata.managedFields?.filter((entry) => !entries.includes(entry) && !isOurEntry(entry)) ?? [];
  return difference(fields, fieldsOf(...others));
}

/** The fields that the object's previous deploy tool had declared. */
export function inheritedFields(live: KubeObject): FieldPath[] {
  const entries = entriesBy(live.metadata, PREDECESSOR);
  const lastApplied = tryParseJson(live.metadata.annotations?.[LAST_APPLIED_ANNOTATION] ?? '');
  const fields = entries.flatMap((entry) => {
    const owned = [...fieldsOf(entry)];
    if (entry.operation === 'Apply') return owned;
    // An Update entry also owns defaulted fields. Most would come back the same, but this one follows the image's
    // tag, and a change to it would restart the Pods.
    const wasDeclared = (field: FieldPath): boolean =>
      lastApplied !== undefined && locateField(lastApplied, field) !== undefined;
    return owned.filter((field) => !field.endsWith('\0f:imagePullPolicy') || wasDeclared(field));
  });
  // Keys that came through `stringData` are recorded there, though they are stored under `data`.
  const secretKeys = fields.flatMap((field) =>
    field.startsWith('f:stringData\0') ? [fieldFrom(['f:data', ...stepsOf(field).slice(1)])] : [],
  );
  const leftBehind = [LAST_APPLIED, ...FLUX_LABELS].filter((field) => locateField(live, field));
  return [...new Set([...heldOnlyBy(entries, [...fields, ...secretKeys], live.metadata), ...leftBehind])];
}

/** Fields that stay at adoption although nothing declares them. */
export function creatorsFields(live: KubeObject): FieldPath[] {
  const entries = entriesBy(live.metadata, CREATOR);
  return heldOnlyBy(entries, fieldsOf(...entries), live.metadata);
}

/** The fields set by hand with kubectl, except a rollout restart, `trueup.dev/` annotations and finalizers. */
export function kubectlEdits(metadata: ObjectMeta): FieldPath[] {
  const entries = entriesBy(metadata, HAND_EDITOR);
  const fields = heldOnlyBy(entries, fieldsOf(...entries), metadata);
  const spared = fields.filter((field) =>
    /\0f:(kubectl\.kubernetes\.io\/restartedAt$|trueup\.dev\/)|^f:metadata\0f:finalizers/.test(field),
  );
  return difference(difference(fields, withEnclosingMaps(spared)), fieldsOf(ourEntry(metadata)));
}

/**
 * Fields that we are dropping, and that would stay because somebody once wrote the same value. Unlike an apply, an
 * update never lets go of a field. `recorded` is the inventory's copy of our fields, for when they have been wiped.
 */
export function stuckFields(live: KubeObject, body: KubeObject, recorded = '{}'): FieldPath[] {
  const updates =
    live.metadata.managedFields?.filter((entry) => entry.operation === 'Update' && !entry.subresource) ?? [];
  const updated = fieldsOf(...updates);
  const wasWiped = updates.length === 1 && updates[0]?.manager === 'before-first-apply';
  const ours = ourEntry(live.metadata) ?? (wasWiped ? { fieldsV1: JSON.parse(recorded) as FieldsV1 } : undefined);
  const dropped = [...fieldsOf(ours)].filter((field) => updated.has(field) && !locateField(body, field));
  return heldOnlyBy(updates, dropped, live.metadata);
}

/** The server copies `serviceAccountName` to the deprecated `serviceAccount`, and would restore it from there. */
export function aliasesOfDropped(live: KubeObject, body: KubeObject, inherited: readonly FieldPath[]): FieldPath[] {
  const dropped = [...fieldsOf(ourEntry(live.metadata)), ...inherited].filter(
    (field) => field.endsWith('\0f:serviceAccountName') && !locateField(body, field),
  );
  return dropped
    .map((field) => field.slice(0, -'Name'.length))
    .filter((alias) => locateField(live, alias) && !locateField(body, alias));
}

/** A field, with every field inside it that has an owner. */
export function withContents(field: FieldPath, metadata: ObjectMeta): FieldPath[] {
  const owned = [...fieldsOf(...(metadata.managedFields ?? []))];
  return [field, ...owned.filter((inner) => inner !== field && isWithin(inner, field))];
}

/** `managedFields` after the takeover. */
export function takeOverFields(
  { apiVersion, metadata }: KubeObject,
  taking: readonly FieldPath[],
  manager = FIELD_MANAGER,
): ManagedFieldsEntry[] {
  const taken = new Set(taking);
  const ours = metadata.managedFields?.find(
    (entry) => entry.manager === manager && entry.operation === 'Apply' && !entry.subresource,
  ) ?? { manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1' };
  const others = (metadata.managedFields ?? []).flatMap((entry) => {
    const remaining = entry === ours ? [] : difference(fieldsOf(entry), taken);
    return remaining.length > 0 ? [{ ...entry, fieldsV1: toFieldsV1(remaining) }] : [];
  });
  return [{ ...ours, fieldsV1: toFieldsV1([...fieldsOf(ours), ...taking]) }, ...others];
}

/** What the server will remove when `body` is applied after the takeover. */
export function removedFields(live: KubeObject, body: KubeObject, taking: readonly FieldPath[]): FieldPath[] {
  const [ours, ...others] = takeOverFields(live, taking);
  const held = withEnclosingMaps(fieldsOf(...others));
  return difference(withEnclosingMaps(fieldsOf(ours)), held).filter((field) => !locateField(body, field));
}

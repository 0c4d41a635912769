// The fields that `trueup.dev/ignore-managers` leaves to whoever has set them. Pure.

import { splitNames } from '../../../objects/annotation-lists.ts';
import { child } from '../../../objects/data/path.ts';
import { equal, own } from '../../../objects/data/values.ts';
import {
  fieldFrom,
  fieldsOf,
  isOurEntry,
  locateField,
  pathOf,
  stepsOf,
  type FieldPath,
} from '../../../objects/fields.ts';
import type { KubeObject, ObjectMeta } from '../../../objects/types.ts';
import { IGNORE_MANAGERS_ANNOTATION } from '../../../objects/well-known.ts';

export function ignoredManagersOf({ annotations }: ObjectMeta): string[] {
  return splitNames(annotations?.[IGNORE_MANAGERS_ANNOTATION] ?? '');
}

/** All that the managers which `declared` names own in `live`. */
export function fieldsOfIgnoredManagers(declared: ObjectMeta, live: ObjectMeta): Set<FieldPath> {
  const managers = ignoredManagersOf(declared);
  const entries = managers.length > 0 ? (live.managedFields ?? []) : [];
  return fieldsOf(...entries.filter((entry) => managers.includes(entry.manager ?? '') && !isOurEntry(entry)));
}

/** Those that are declared values. A manager also owns the maps, items and keys that lead to its values. */
export function fieldsLeftToManagers(declared: KubeObject, live: KubeObject): FieldPath[] {
  const theirs = [...fieldsOfIgnoredManagers(declared.metadata, live.metadata)];
  if (theirs.length === 0) return [];
  const enclosing = new Set(
    [...fieldsOf(...(live.metadata.managedFields ?? []))].flatMap((field) =>
      stepsOf(field).map((_, end, steps) => fieldFrom(steps.slice(0, end))),
    ),
  );
  return theirs.filter((field) => {
    const [item, name] = pathOf(field).slice(-2);
    const isKey = typeof name === 'string' && own(item, name) !== undefined;
    const isEmptyMap = equal(locateField(live, field)?.reduce<unknown>(child, live), {});
    return locateField(declared, field) && !enclosing.has(field) && !isKey && !isEmptyMap;
  });
}

import { getOrSet, sortedUnique } from '../../base/collections.ts';
import { formatPath, indexedSelector, locate, type Location, type Path } from '../../objects/data/path.ts';
import { diffObjects, type Difference } from '../../objects/diff.ts';
import { fieldsOf, isOurEntry, locateField } from '../../objects/fields.ts';
import { sensitivity } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { APP_ANNOTATION, DIGEST_ANNOTATION, HIDDEN_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import type { FieldChange } from '../model/changes.ts';

/** What changes between two states of an object. A status subresource is never ours to write. */
export function differencesOf(live: KubeObject, after: KubeObject, hasStatus: boolean): Difference[] {
  return diffObjects(live, after).filter(({ path }) => !(hasStatus && path[0] === 'status'));
}

export function isOwnerMetadataPath([section, , key]: Path): boolean {
  return section === 'metadata' && (key === DIGEST_ANNOTATION || key === APP_ANNOTATION || key === PART_OF_LABEL);
}

/** The differences as they may be shown: without Secret values, and with the manager that each field is taken from. */
export function describeDifferences(
  differences: readonly Difference[],
  live: KubeObject,
  after: KubeObject,
): FieldChange[] {
  if (differences.length === 0) return [];
  const isSensitive = sensitivity(live, after);
  const managersAt = managerFinder(live);
  // Which fields are hidden shows in the fields themselves.
  const shown = differences.filter(({ path }) => path[0] !== 'metadata' || path[2] !== HIDDEN_ANNOTATION);
  return shown.map((difference) => {
    const { path, before, after: value, reordered } = difference;
    const takenFrom = reordered ? [] : managersAt(path);
    return {
      path: formatPath(path),
      type: reordered ? 'reorder' : before === undefined ? 'add' : value === undefined ? 'remove' : 'change',
      ...(isSensitive(difference)
        ? { hidden: true }
        : { ...(before !== undefined && { before }), ...(value !== undefined && { after: value }) }),
      ...(takenFrom.length > 0 && { takenFrom }),
    };
  });
}

/** A place in an object, with the managers that own it or anything inside it. Ours is the empty name. */
interface Ownership {
  readonly managers: Set<string>;
  readonly inside: Map<string | number, Ownership>;
}

/** Finds the managers, other than us, that own the value at a path. */
export function managerFinder(live: KubeObject): (path: Path) => string[] {
  const unowned = (): Ownership => ({ managers: new Set(), inside: new Map() });
  const root = unowned();
  for (const entry of live.metadata.managedFields ?? []) {
    const manager = isOurEntry(entry) ? '' : (entry.manager ?? '');
    for (const field of fieldsOf(entry)) {
      let place = root;
      for (const key of locateField(live, field) ?? []) {
        place = getOrSet(place.inside, key, unowned);
        place.managers.add(manager);
      }
    }
  }
  const ownersOf = (location: Location): string[] => {
    let place = root;
    for (const key of location) {
      const next = place.inside.get(key);
      // A path inside an atomic map or list belongs to the manager of the whole value.
      if (!next) return place.inside.size === 0 ? [...place.managers] : [];
      place = next;
    }
    return [...place.managers];
  };
  const selector = indexedSelector();
  return (path) => {
    const managers = locate(live, path, selector).flatMap(ownersOf);
    return managers.includes('') ? [] : sortedUnique(managers);
  };
}

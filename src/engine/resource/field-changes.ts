import { sortedUnique } from '../../base/collections.ts';
import { formatPath, locate, startsWith, type Location, type Path } from '../../objects/data/path.ts';
import { diffObjects, type Difference } from '../../objects/diff.ts';
import { fieldsOf, isOurEntry, locateField } from '../../objects/fields.ts';
import { sensitivity } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { APP_ANNOTATION, DIGEST_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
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
  return differences.map((difference) => {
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

/** Finds the managers, other than us, that own the value at a path. */
export function managerFinder(live: KubeObject): (path: Path) => string[] {
  const owned = (live.metadata.managedFields ?? []).flatMap((entry) => {
    const manager = isOurEntry(entry) ? '' : (entry.manager ?? '');
    return [...fieldsOf(entry)].flatMap((field) => {
      const location = locateField(live, field);
      return location ? [{ manager, location }] : [];
    });
  });
  const ownersOf = (location: Location): string[] => {
    const inside = owned.filter((field) => startsWith(field.location, location));
    if (inside.length > 0 || location.length <= 1) return inside.map(({ manager }) => manager);
    // A path inside an atomic map or list belongs to the manager of the whole value.
    const parent = location.slice(0, -1);
    const isOwnedWhole = !owned.some(
      (field) => field.location.length > parent.length && startsWith(field.location, parent),
    );
    return isOwnedWhole ? ownersOf(parent) : [];
  };
  return (path) => {
    const managers = locate(live, path).flatMap(ownersOf);
    return managers.includes('') ? [] : sortedUnique(managers);
  };
}

// Fields that are declared, but left to others: ignored paths and managers, autoscaled replicas and placeholders. Pure.

import { pathsIn } from '../../../objects/annotation-lists.ts';
import {
  child,
  indexedSelector,
  locate,
  select,
  type Location,
  type Path,
  type Selector,
} from '../../../objects/data/path.ts';
import { isMap, own, put, type JsonObject } from '../../../objects/data/values.ts';
import {
  fieldsOf,
  isOurEntry,
  isWithin,
  locateField,
  namedField,
  pathOf,
  type FieldPath,
} from '../../../objects/fields.ts';
import { hiddenPathsOf, overlaps, withHiddenFields } from '../../../objects/hidden-fields.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { DIGEST_ANNOTATION, IGNORE_ANNOTATION } from '../../../objects/well-known.ts';
import { controlsOf, updatePolicyOf, type DesiredObject } from '../../model/desired-object.ts';
import { LAST_APPLIED } from './field-takeover.ts';
import { fieldsLeftToManagers } from './ignored-managers.ts';
import { alwaysFilledPaths, placeholderPaths } from './placeholders.ts';

/** The paths that the user, or an autoscaler, has set aside. */
export function setAsidePaths(object: KubeObject, autoscaled: boolean): Path[] {
  return [...pathsIn(object, IGNORE_ANNOTATION), ...(autoscaled ? [['spec', 'replicas']] : [])];
}

/** The paths where a change by somebody else is no drift. */
export function ignoredPaths(object: KubeObject, autoscaled: boolean): Path[] {
  return [...setAsidePaths(object, autoscaled), ...alwaysFilledPaths(object), ...placeholderPaths(object)];
}

/**
 * What to apply over `live`. A changed declaration writes the placeholders that nobody has filled in, so the user can
 * add one, or empty a value that they once declared.
 */
export function leavingIgnored({ object, digest }: DesiredObject, live: KubeObject, autoscaled: boolean): KubeObject {
  const placeholders = placeholderPaths(object, live);
  const ours = placeholders.length > 0 ? ownedPlaces(live, true) : undefined;
  const isRedeclared = live.metadata.annotations?.[DIGEST_ANNOTATION] !== digest;
  const isFilled = (path: Path): boolean => locate(live, path).some((location) => !ours?.has(textOf(location)));
  const filled = isRedeclared ? placeholders.filter(isFilled) : placeholders;
  const theirs = fieldsLeftToManagers(object, live).map(pathOf);
  const paths = [...setAsidePaths(object, autoscaled), ...alwaysFilledPaths(object), ...filled, ...theirs];
  // A value that stays must stay hidden, even if what is declared in its place is no secret.
  const hidden = hiddenPathsOf(live).filter((one) => paths.some((path) => overlaps(one, path) || overlaps(path, one)));
  return withHiddenFields(withLiveValues(object, live, paths), hidden);
}

/** The places in `live` that we own, or that others do, with all that enclose them. */
function ownedPlaces(live: KubeObject, areOurs: boolean): Set<string> {
  const fields = fieldsOf(...(live.metadata.managedFields ?? []).filter((entry) => isOurEntry(entry) === areOurs));
  return new Set([...fields].flatMap((field) => withAncestors(locateField(live, field) ?? [])));
}

/** The app's own label and annotations are never ignored, even under an ignored `metadata.labels`. */
function isOwnMetadata(field: FieldPath): boolean {
  return isWithin(field, namedField('metadata')) && /\0f:(trueup\.dev|applyset\.kubernetes\.io)\//.test(field);
}

/** Which of `fields` are ignored. `stored` is the `desired` object as the server has it. */
export function ignoredFields(
  fields: Iterable<FieldPath>,
  desired: KubeObject,
  stored: KubeObject,
  autoscaled: boolean,
): FieldPath[] {
  if (updatePolicyOf(desired) === 'on-delete')
    return [...fields].filter((field) => !isOwnMetadata(field) && field !== LAST_APPLIED);
  const paths = ignoredPaths(desired, autoscaled);
  // The server stores no empty string or list in a built-in kind, so a placeholder may be only in the declaration.
  const tests = (paths.length > 0 ? [stored, desired] : []).map((object) => {
    const ignored = new Set(paths.flatMap((path) => locate(object, path).map(textOf)));
    return (field: FieldPath): boolean =>
      withAncestors(locateField(object, field) ?? []).some((place) => ignored.has(place));
  });
  return [...fields].filter((field) => !isOwnMetadata(field) && tests.some((isIgnored) => isIgnored(field)));
}

const textOf = (location: Location): string => JSON.stringify(location);

function withAncestors(location: Location): string[] {
  return location.map((_, index) => textOf(location.slice(0, index + 1)));
}

/**
 * `desired`, changed so that applying it leaves the ignored paths as they are in `live`. Leaving a field out does that
 * only if another manager owns it and we do not; otherwise the server would remove it, so the live value is sent.
 */
export function withLiveValues(desired: KubeObject, live: KubeObject, paths: readonly Path[]): KubeObject {
  if (paths.length === 0) return desired;
  const [ours, theirs] = [ownedPlaces(live, true), ownedPlaces(live, false)];
  const mayOmit = (location: Location): boolean => !ours.has(textOf(location)) && theirs.has(textOf(location));
  const selector = indexedSelector();

  const visit = (value: unknown, liveValue: unknown, path: Path, location: Location): unknown => {
    const [step, ...rest] = path;
    if (step === undefined) return mayOmit(location) ? undefined : liveValue;
    if (Array.isArray(value)) {
      const selected = new Set(select(value, step));
      return value.flatMap((item: unknown, index) => {
        const liveIndex = selected.has(index) ? counterpart(item, index, liveValue, selector) : -1;
        // An item that is new is created as declared, like a new object.
        const result = liveIndex < 0 ? item : visit(item, child(liveValue, liveIndex), rest, [...location, liveIndex]);
        return result === undefined ? [] : [result];
      });
    }
    if (!isMap(value ?? liveValue)) return value;
    const copy: JsonObject = { ...(value as JsonObject | undefined) };
    for (const key of select({ ...(isMap(liveValue) && liveValue), ...copy }, step).map(String)) {
      const result = visit(own(copy, key), own(liveValue, key), rest, [...location, key]);
      if (result === undefined) delete copy[key];
      else put(copy, key, result);
    }
    return value === undefined && Object.keys(copy).length === 0 ? undefined : copy;
  };
  const result = paths.reduce<unknown>((object, path) => visit(object, live, path, []), desired) as KubeObject;

  const annotations = { ...result.metadata.annotations, ...controlsOf(desired).metadata.annotations };
  return { ...result, metadata: { ...result.metadata, annotations } };
}

/** A sidecar may have been injected in front, so items are matched by name where they have one. */
function counterpart(item: unknown, index: number, liveList: unknown, selector: Selector): number {
  if (!Array.isArray(liveList)) return -1;
  const name = own(item, 'name');
  if (name !== undefined) return Number(selector(liveList, { name })[0] ?? -1);
  return index < liveList.length ? index : -1;
}

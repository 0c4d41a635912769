// Fields that are declared, but left to others: ignored paths, autoscaled replicas and injected CA bundles. Pure.

import {
  child,
  indexedSelector,
  locate,
  parsePath,
  select,
  splitPaths,
  type Location,
  type Path,
  type Selector,
} from '../../../objects/data/path.ts';
import { at, isMap, listAt, own, put, type JsonObject } from '../../../objects/data/values.ts';
import { fieldsOf, isOurEntry, isWithin, locateField, namedField, type FieldPath } from '../../../objects/fields.ts';
import { API_SERVICE, kindKeyOf } from '../../../objects/identity.ts';
import { isPlaceholderBundle } from '../../../objects/normalise.ts';
import { isWebhookConfiguration } from '../../../objects/references.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { IGNORE_ANNOTATION } from '../../../objects/well-known.ts';
import { controlsOf, updatePolicyOf } from '../../model/desired-object.ts';
import { LAST_APPLIED } from './field-takeover.ts';

export function ignoredPaths(object: KubeObject, autoscaled: boolean): Path[] {
  const ignored = splitPaths(object.metadata.annotations?.[IGNORE_ANNOTATION] ?? '').map(
    (text) => parsePath(text) ?? [],
  );
  return [...ignored, ...placeholderBundles(object), ...(autoscaled ? [['spec', 'replicas']] : [])];
}

function placeholderBundles(object: KubeObject): Path[] {
  const kind = kindKeyOf(object);
  if (kind === API_SERVICE) return isPlaceholderBundle(at(object, 'spec.caBundle')) ? [['spec', 'caBundle']] : [];
  if (!isWebhookConfiguration(kind)) return [];
  return listAt(object, 'webhooks')
    .filter((webhook) => isPlaceholderBundle(at(webhook, 'clientConfig.caBundle')))
    .map((webhook) => ['webhooks', { name: own(webhook, 'name') }, 'clientConfig', 'caBundle']);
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
  const ignored = new Set(ignoredPaths(desired, autoscaled).flatMap((path) => locate(stored, path).map(textOf)));
  if (ignored.size === 0) return [];
  return [...fields].filter((field) => {
    const location = isOwnMetadata(field) ? undefined : locateField(stored, field);
    return location && withAncestors(location).some((place) => ignored.has(place));
  });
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
  const entries = live.metadata.managedFields ?? [];
  const ownedPlaces = (ours: boolean): Set<string> => {
    const fields = fieldsOf(...entries.filter((entry) => isOurEntry(entry) === ours));
    return new Set([...fields].flatMap((field) => withAncestors(locateField(live, field) ?? [])));
  };
  const [ours, theirs] = [ownedPlaces(true), ownedPlaces(false)];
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

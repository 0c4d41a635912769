// Fields that are declared, but left to others: ignored paths, autoscaled replicas and injected CA bundles. Pure.

import {
  child,
  locate,
  parsePath,
  select,
  splitPaths,
  startsWith,
  type Location,
  type Path,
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
  const locations = ignoredPaths(desired, autoscaled).flatMap((path) => locate(stored, path));
  if (locations.length === 0) return [];
  return [...fields].filter((field) => {
    const location = isOwnMetadata(field) ? undefined : locateField(stored, field);
    return location && locations.some((ignored) => startsWith(location, ignored));
  });
}

/**
 * `desired`, changed so that applying it leaves the ignored paths as they are in `live`. Leaving a field out does that
 * only if another manager owns it and we do not; otherwise the server would remove it, so the live value is sent.
 */
export function withLiveValues(desired: KubeObject, live: KubeObject, paths: readonly Path[]): KubeObject {
  if (paths.length === 0) return desired;
  const entries = live.metadata.managedFields ?? [];
  const locations = (ours: boolean): Location[] =>
    [...fieldsOf(...entries.filter((entry) => isOurEntry(entry) === ours))]
      .flatMap((field) => [locateField(live, field) ?? []])
      .filter(({ length }) => length > 0);
  const [ours, theirs] = [locations(true), locations(false)];
  const mayOmit = (location: Location): boolean =>
    !ours.some((field) => startsWith(field, location)) && theirs.some((field) => startsWith(field, location));

  const visit = (value: unknown, liveValue: unknown, path: Path, location: Location): unknown => {
    const [step, ...rest] = path;
    if (step === undefined) return mayOmit(location) ? undefined : liveValue;
    if (Array.isArray(value)) {
      const selected = select(value, step);
      return value.flatMap((item: unknown, index) => {
        const liveIndex = selected.includes(index) ? counterpart(item, index, liveValue) : -1;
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
function counterpart(item: unknown, index: number, liveList: unknown): number {
  if (!Array.isArray(liveList)) return -1;
  const name = own(item, 'name');
  if (name !== undefined) return liveList.findIndex((other) => own(other, 'name') === name);
  return index < liveList.length ? index : -1;
}

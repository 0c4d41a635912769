// The annotation in which a child keeps the desired state that was last applied, byte for byte as Metacontroller does.

import { goJson } from '../../../objects/data/go-json.ts';
import { parseJson } from '../../../objects/data/json.ts';
import { isMap, omit, type JsonObject } from '../../../objects/data/values.ts';
import { fieldsOf, locateField, type FieldPath } from '../../../objects/fields.ts';
import { withAnnotations } from '../../../objects/metadata.ts';
import { foldStringData, SERVER_METADATA } from '../../../objects/normalise.ts';
import { isSecret } from '../../../objects/redact.ts';
import type { KubeObject } from '../../../objects/types.ts';
import { CONTROLLER_FIELD_MANAGER, FIELD_MANAGER, LAST_APPLIED_ANNOTATION } from '../../../objects/well-known.ts';

/** The field managers that write the annotation. */
export const LAST_APPLIED_WRITERS = new Set([FIELD_MANAGER, CONTROLLER_FIELD_MANAGER, 'metacontroller']);
export const CHILD_LAST_APPLIED_ANNOTATION = 'metacontroller.k8s.io/last-applied-configuration';

/** All of an object's annotations may take 256 KiB. */
const MAX_ANNOTATION_BYTES = 200 * 1024;
/** A longer string is taken for a value, as opposed to the merge key of a list item. */
const MAX_KEY_LENGTH = 256;

/** A hook may return the live child that it was sent. The server's fields in it would differ after every write. */
export function withoutServerFields(object: KubeObject): KubeObject {
  const { metadata } = object;
  const copies = [CHILD_LAST_APPLIED_ANNOTATION, ...(isSecret(object) ? [LAST_APPLIED_ANNOTATION] : [])];
  const echoed = SERVER_METADATA.filter((key) => (metadata as unknown as JsonObject)[key] != null);
  if (echoed.length === 0 && !copies.some((key) => metadata.annotations?.[key] !== undefined)) return object;
  const rest = omit(
    { ...metadata, ...(metadata.annotations && { annotations: omit(metadata.annotations, copies) }) },
    echoed,
  );
  return { ...omit(object, metadata.uid ? ['status'] : []), metadata: rest } as unknown as KubeObject;
}

/**
 * A merge needs only the keys of the last desired state. So a Secret's values are blanked, and so are long strings if
 * the annotation would not fit otherwise. The text is then not complete.
 */
export function encodeLastApplied(desired: KubeObject): { text: string; isComplete: boolean } {
  const blank = (value: unknown, isLeftOut: (text: string) => boolean): unknown => {
    if (Array.isArray(value)) return value.map((item) => blank(item, isLeftOut));
    if (isMap(value))
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, blank(item, isLeftOut)]));
    return typeof value === 'string' && isLeftOut(value) ? '' : value;
  };
  const values = isSecret(desired) && {
    data: blank(desired.data, () => true),
    stringData: blank(desired.stringData, () => true),
  };
  const text = goJson({ ...desired, ...values });
  if (Buffer.byteLength(text) <= MAX_ANNOTATION_BYTES) return { text, isComplete: !values };
  return { text: goJson(blank({ ...desired, ...values }, ({ length }) => length > MAX_KEY_LENGTH)), isComplete: false };
}

export function readLastApplied({ metadata }: KubeObject): KubeObject | undefined {
  try {
    const last = parseJson(metadata.annotations?.[CHILD_LAST_APPLIED_ANNOTATION] ?? '');
    return isMap(last) && isMap(last.metadata) ? withoutServerFields(last as KubeObject) : undefined;
  } catch {
    return undefined;
  }
}

/** The live fields that the annotation lists. An update owns them, so a server-side apply would not remove them. */
export function lastAppliedFields(live: KubeObject): FieldPath[] {
  const last = readLastApplied(live);
  if (!last) return [];
  if (isSecret(live)) foldStringData(last);
  const updates = live.metadata.managedFields?.filter(
    ({ manager = '', subresource }) => LAST_APPLIED_WRITERS.has(manager) && !subresource,
  );
  return [...fieldsOf(...(updates ?? []))].filter((field) => locateField(last, field));
}

export function withLastApplied(object: KubeObject, text: string): KubeObject {
  return withAnnotations(object, { [CHILD_LAST_APPLIED_ANNOTATION]: text });
}

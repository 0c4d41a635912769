// Works around two faults of server-side apply: it rejects nulls that a create drops, and stores an emptied map as null.

import { hasStatus } from '../../../kube/api-error.ts';
import type { Resource } from '../../../kube/resource.ts';
import type { ApiResponse } from '../../../kube/rest-client.ts';
import type { WriteOptions, Writer } from '../../../kube/writer.ts';
import { child, indexedSelector, locate, parsePath } from '../../../objects/data/path.ts';
import { equal, isMap } from '../../../objects/data/values.ts';
import { findStep, stepsOf, type FieldPath } from '../../../objects/fields.ts';
import { isBuiltInGroup, splitApiVersion } from '../../../objects/identity.ts';
import type { KubeObject } from '../../../objects/types.ts';

/** Applies, and if the schema does not allow some of the nulls, again without them: a create would have dropped them. */
export async function applyDroppingNulls(
  writer: Writer,
  resource: Resource,
  object: KubeObject,
  options?: WriteOptions,
): Promise<ApiResponse<KubeObject>> {
  try {
    return await writer.apply(resource, object, options);
  } catch (error) {
    if (!hasStatus(error, 422)) throw error;
    const copy = structuredClone(object);
    const selector = indexedSelector();
    for (const location of error.causes.flatMap(({ field }) => locate(copy, parsePath(field) ?? [], selector))) {
      const [container, key] = [location.slice(0, -1).reduce<unknown>(child, copy), String(location.at(-1))];
      if (isMap(container) && container[key] === null) delete container[key];
    }
    if (equal(copy, object)) throw error;
    return writer.apply(resource, copy, options);
  }
}

/** In a built-in kind, these mean the same whether they are empty or absent. */
export const SAME_WHEN_EMPTY =
  /^f:(metadata|labels|annotations|data|binaryData|resources|requests|limits|nodeSelector)$/;

/** Whether one of `going` is in a map or list that `body` declares as empty. The server would store null there. */
export function emptiesSomething(body: KubeObject, going: readonly FieldPath[]): boolean {
  const isBuiltIn = isBuiltInGroup(splitApiVersion(body.apiVersion).group);
  return going.some((field) => {
    const steps = stepsOf(field).slice(0, -1);
    const container = steps.reduce<unknown>((value, step) => child(value, findStep(value, step) ?? NaN), body);
    return isBuiltIn
      ? equal(container, {}) && !SAME_WHEN_EMPTY.test(steps.at(-1) ?? '')
      : equal(container, {}) || equal(container, []);
  });
}

/** A JSON Patch that turns `live` into `object`. Unlike an update, it needs no RBAC verb beyond `patch`. */
export function wholePatch(live: KubeObject, object: KubeObject): object[] {
  const sync = (prefix: string, from: object, to: object, keys: readonly string[]): object[] =>
    keys.flatMap((key) => {
      const path = `${prefix}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
      const [old, value] = [child(from, key), child(to, key)];
      return equal(old, value) ? [] : [value === undefined ? { op: 'remove', path } : { op: 'add', path, value }];
    });
  const content = [...new Set([...Object.keys(live), ...Object.keys(object)])].filter(
    (key) => !['apiVersion', 'kind', 'metadata'].includes(key),
  );
  return [
    ...sync('', live, object, content),
    ...sync('/metadata', live.metadata, object.metadata, ['labels', 'annotations', 'finalizers', 'ownerReferences']),
  ];
}

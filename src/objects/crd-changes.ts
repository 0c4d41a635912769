import { at, listAt, mapAt, own, stringAt } from './data/values.ts';
import type { KubeObject } from './types.ts';

/** A version or a field that `live` defines and `next` does not, in words. Others' objects may be using it. */
export function firstRemoval(live: KubeObject, next: KubeObject): string | undefined {
  for (const version of listAt(live, 'spec.versions').filter((one) => own(one, 'served') || own(one, 'storage'))) {
    const name = stringAt(version, 'name');
    const successor = listAt(next, 'spec.versions').find((one) => own(one, 'name') === name);
    if (!successor || (own(version, 'served') && !own(successor, 'served'))) return `the version ${name}`;
    const [field] = removedFields(at(version, 'schema.openAPIV3Schema'), at(successor, 'schema.openAPIV3Schema'));
    if (field) return `the field ${field.join('.')} of ${name}`;
  }
  return undefined;
}

function removedFields(before: unknown, after: unknown): string[][] {
  if (!before || own(after, 'x-kubernetes-preserve-unknown-fields')) return [];
  const named = Object.entries(mapAt(before, 'properties')).flatMap(([name, schema]) => {
    const successor = own(mapAt(after, 'properties'), name) ?? own(after, 'additionalProperties');
    return successor ? removedFields(schema, successor).map((path) => [name, ...path]) : [[name]];
  });
  const inner = ['items', 'additionalProperties'].flatMap((key) => removedFields(own(before, key), own(after, key)));
  return [...named, ...inner];
}

// The objects that a test gives a hook, completed with what a cluster would have added.

import { TrueupError } from '../base/errors.ts';
import type { ControllerDefinition } from '../compose/definition.ts';
import { asStored, resourceFor } from '../compose/offline.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import { toPlain } from '../objects/data/plain.ts';
import { describeType, isMap, mapAt, stringAt, type JsonObject } from '../objects/data/values.ts';
import type { KubeObject } from '../objects/types.ts';

export type KindName = Pick<KubeObject, 'apiVersion' | 'kind'>;

export function invalidArgument(message: string, hint?: string): TrueupError {
  return new TrueupError({ code: 'InvalidArgument', message, ...(hint && { hint }) });
}

/** Splits `namespace/name`. */
export function parseName(text: string): { namespace?: string; name: string } {
  const slash = text.indexOf('/');
  return slash < 0 ? { name: text } : { namespace: text.slice(0, slash), name: text.slice(slash + 1) };
}

/**
 * A plain copy of an object, with the kind and name that its place implies. It may repeat those, but not contradict
 * them. `what` names it in errors.
 */
export function completed(
  given: unknown,
  what: string,
  { apiVersion, kind }: Partial<KindName> = {},
  name: JsonObject = {},
): KubeObject {
  const plain = toPlain(given, false);
  if (!isMap(plain)) throw invalidArgument(`${what} must be an object, but is ${describeType(plain)}`);
  const implied = { apiVersion, kind, metadata: name };
  const object: JsonObject = { ...implied, ...plain, metadata: { ...name, ...mapAt(plain, 'metadata') } };
  for (const path of ['apiVersion', 'kind', 'metadata.name', 'metadata.namespace']) {
    const [found, expected] = [stringAt(object, path), stringAt(implied, path)];
    if (expected && found !== expected) throw invalidArgument(`${what} must have the ${path} ${expected}`);
    if (!found && path !== 'metadata.namespace') throw invalidArgument(`${what} has no ${path}`);
  }
  return object as KubeObject;
}

/** Knows the scope of each kind from the controller's CRD, the CRDs among `objects`, and the built-in kinds. */
export class GivenObjects {
  readonly #known: readonly KubeObject[];

  constructor(definition: ControllerDefinition, objects: readonly KubeObject[]) {
    this.#known = [...objects, ...definition.crds];
  }

  readonly resolve = (rule: KindRule): Resource => resourceFor(rule, this.#known);

  stored(object: KubeObject, namespace = 'default'): KubeObject {
    return asStored(object, this.resolve, namespace);
  }

  /** The objects of a map such as a hook gets: by the name of their kind in `kinds`, and then by their own. */
  flatten(field: string, given: unknown, kinds: Readonly<Record<string, KindName>>, parent: KubeObject): KubeObject[] {
    const entriesOf = (value: unknown, what: string, keys: string): [string, unknown][] => {
      if (value === undefined || isMap(value))
        return Object.entries(value ?? {}).filter(([, one]) => one !== undefined);
      throw invalidArgument(`${what} must be a map by ${keys}, but is ${describeType(value)}`);
    };
    return entriesOf(given, field, 'the names that the controller gives its kinds').flatMap(([alias, byName]) => {
      if (!Object.hasOwn(kinds, alias))
        throw invalidArgument(
          `the controller has no ${field}.${alias}, only: ${Object.keys(kinds).join(', ') || 'none'}`,
        );
      return entriesOf(byName, `${field}.${alias}`, 'name').map(([key, one]) => {
        const what = `${field}.${alias}[${JSON.stringify(key)}]`;
        const object = this.stored(completed(one, what, kinds[alias], parseName(key)), parent.metadata.namespace ?? '');
        if (object.metadata.namespace !== '') return object;
        throw invalidArgument(
          `${what} needs a namespace, since its parent has none`,
          'write NAMESPACE/NAME; if the kind is cluster-scoped, pass its CRD in `objects`',
        );
      });
    });
  }
}

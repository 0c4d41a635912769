import { sortedUnique } from '../../base/collections.ts';
import { equal } from '../../objects/data/values.ts';
import { kindKey } from '../../objects/identity.ts';
import type { ObjectRef } from '../../objects/types.ts';

/** Where an app's members may be. Both lists are sorted. */
export interface Scope {
  readonly kinds: readonly string[];
  readonly namespaces: readonly string[];
}

export function scopeOf(refs: Iterable<Omit<ObjectRef, 'name'>>): Scope {
  const [kinds, namespaces] = [new Set<string>(), new Set<string>()];
  for (const ref of refs) {
    kinds.add(kindKey(ref));
    if (ref.namespace) namespaces.add(ref.namespace);
  }
  return { kinds: sortedUnique(kinds), namespaces: sortedUnique(namespaces) };
}

export function joinScopes(...scopes: (Partial<Scope> | undefined)[]): Scope {
  return {
    kinds: sortedUnique(...scopes.map((scope) => scope?.kinds ?? [])),
    namespaces: sortedUnique(...scopes.map((scope) => scope?.namespaces ?? [])),
  };
}

/** The app's own namespace is always in scope, whether or not it is listed. */
export function sameScope(a: Scope, b: Scope, appNamespace: string): boolean {
  return equal(joinScopes(a, { namespaces: [appNamespace] }), joinScopes(b, { namespaces: [appNamespace] }));
}

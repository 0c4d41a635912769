// What the declarations are made from, whether it was read from a cluster or from CRDs.

import type { JsonObject } from '../objects/data/values.ts';
import type { GroupKind } from '../objects/identity.ts';

export interface KindSchema extends GroupKind {
  readonly version: string;
  /** OpenAPI v3. */
  readonly schema: JsonObject;
  /** False for a kind that is written in Go, whose schema has Go's zero values as defaults. */
  readonly isCustom: boolean;
  /** Its name among the definitions, if it is one. */
  readonly definition?: string;
  readonly deprecation?: string | undefined;
}

export interface ApiSchemas {
  readonly kinds: readonly KindSchema[];
  /** What a `$ref` can name, such as `io.k8s.api.core.v1.PodSpec`. */
  readonly definitions: ReadonlyMap<string, JsonObject>;
}

export const OBJECT_META = 'io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta';

/** These become the names of files and namespaces, so they are checked as the API server checks them. */
export function hasValidNames({ group, version, kind }: GroupKind & { version: string }): boolean {
  const label = /^[a-z]([-a-z0-9]*[a-z0-9])?$/;
  const isSubdomain = group.split('.').every((part) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(part));
  return (group === '' || isSubdomain) && label.test(version) && label.test(kind.toLowerCase());
}

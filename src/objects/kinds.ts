// Finds an object's type from its `apiVersion` and `kind`. Nothing here exists at run time.

import type { KubeObject } from './types.ts';

/** An object of a kind, as the API server sends it. For a kind without types, any object. */
export type ObjectOf<ApiVersion extends string, KindName extends string> = KubeObject & {
  apiVersion: ApiVersion;
  kind: KindName;
};

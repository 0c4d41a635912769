// What an admission hook is, whether it was written beside `sync` or with `defineAdmission`.

import type { KindRule } from '../../kube/kind-resolver.ts';
import type { Schema } from '../../objects/crd.ts';
import type { LabelSelector } from '../../objects/selectors.ts';
import type { Subresource } from './define.ts';

/** In the order in which the API server calls them. */
export const HOOK_TYPES = ['mutate', 'validate'] as const;
export type HookType = (typeof HOOK_TYPES)[number];

export const OPERATIONS = ['CREATE', 'UPDATE', 'DELETE', 'CONNECT'] as const;
export type AdmissionOperation = (typeof OPERATIONS)[number];

/** One `validate` or `mutate` function, which becomes one webhook. */
export interface AdmissionHook {
  readonly type: HookType;
  readonly name: string;
  readonly rule: KindRule & { readonly kind: string };
  readonly subresource?: Subresource | undefined;
  /** The schema of the `spec` of the requests' objects. */
  readonly spec?: Schema | undefined;
  readonly operations: readonly AdmissionOperation[];
  readonly labelSelector?: LabelSelector | undefined;
  readonly annotationSelector?: LabelSelector | undefined;
  readonly namespaceSelector?: LabelSelector | undefined;
  readonly failurePolicy: 'Fail' | 'Ignore';
  readonly timeoutSeconds: number;
  /** Calls the user's function, within the timeout. It fails with a `HookError`. */
  readonly call: (request: object, signal: AbortSignal | undefined) => Promise<unknown>;
}

export function pathOf({ type, name }: Pick<AdmissionHook, 'type' | 'name'>): string {
  return `/${type}/${name}`;
}

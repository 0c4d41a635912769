// What the hooks would make of a request, with no cluster. `controller render` and tests use it.

import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import { whySkipped } from './exemptions.ts';
import { HOOK_TYPES, type AdmissionHook } from './hook.ts';
import { review, type Review, type AdmissionVerdict } from './review.ts';

export interface OfflineAdmission {
  /** After the mutations. */
  readonly object: KubeObject;
  /** For each hook that the request came to: what it said, or why it was not called. */
  readonly calls: readonly {
    readonly hook: AdmissionHook;
    readonly verdict?: AdmissionVerdict;
    readonly skipped?: string;
  }[];
}

/** Who sends a request that names nobody. */
export const DEFAULT_USER = { username: 'user', groups: ['system:authenticated'] };

/**
 * As the API server does: the mutations in turn, until one refuses, and then every validation. `hooks` are those of the
 * request's kind. `others` may hold the object's Namespace, which otherwise has no labels.
 */
export async function admitOffline(
  hooks: readonly AdmissionHook[],
  request: Review,
  others: readonly KubeObject[],
  signal?: AbortSignal,
): Promise<OfflineAdmission> {
  let { object } = request;
  const calls: OfflineAdmission['calls'][number][] = [];
  for (const hook of HOOK_TYPES.flatMap((type) => hooks.filter((one) => one.type === type))) {
    const skipped = whySkipped(hook, { ...request, object }, namespaceOf(object, others));
    const verdict = skipped ? undefined : await review(hook, { ...request, object }, signal);
    calls.push({ hook, verdict, skipped });
    object = verdict?.object ?? object;
    if (hook.type === 'mutate' && verdict?.denials.length) break;
  }
  return { object, calls };
}

/** A namespaceSelector is matched against a Namespace's own labels. */
function namespaceOf(object: KubeObject, others: readonly KubeObject[]): ObjectMeta | undefined {
  const isNamespace = ({ apiVersion, kind }: KubeObject): boolean => apiVersion === 'v1' && kind === 'Namespace';
  const { namespace: name } = object.metadata;
  if (isNamespace(object)) return object.metadata;
  return name
    ? (others.find((one) => isNamespace(one) && one.metadata.name === name)?.metadata ?? { name })
    : undefined;
}

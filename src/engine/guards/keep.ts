// The marks by which an object asks never to be deleted: ours, and those of the tools that people move from.

import type { ObjectMeta } from '../../objects/types.ts';
import { isShared, isSwitchedOn, KEEP_ANNOTATION, SHARED_ANNOTATION } from '../../objects/well-known.ts';

const FLUX_PRUNE = 'kustomize.toolkit.fluxcd.io/prune';

/** By annotation, the values that mean "keep". */
const OTHER_TOOLS = Object.entries({
  'helm.sh/resource-policy': /^\s*keep\s*$/i,
  'argocd.argoproj.io/sync-options': /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/,
  [FLUX_PRUNE]: /^disabled$/i,
});

/** The mark that keeps an object, such as "annotated trueup.dev/keep". Our own annotation overrules the others. */
export function keepMarkOf({ annotations = {}, labels }: ObjectMeta): string | undefined {
  if (isShared({ annotations })) return `annotated ${SHARED_ANNOTATION}`;
  const ours = annotations[KEEP_ANNOTATION];
  if (ours !== undefined) return isSwitchedOn(ours) ? `annotated ${KEEP_ANNOTATION}` : undefined;
  const [name] = OTHER_TOOLS.find(([key, keeps]) => keeps.test(annotations[key] ?? '')) ?? [];
  if (name) return `annotated ${name}`;
  return labels?.[FLUX_PRUNE]?.toLowerCase() === 'disabled' ? `labelled ${FLUX_PRUNE}` : undefined;
}

export function isMarkedKeep(metadata: ObjectMeta): boolean {
  return keepMarkOf(metadata) !== undefined;
}

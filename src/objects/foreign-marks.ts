// The marks by which Argo CD and Flux are told how to apply an object, so that their repositories work as they are.
// Hooks are in hooks.ts, and the marks that keep an object in the engine's guards. Pure.

import { own } from './data/values.ts';
import {
  ARGO_EVENTS,
  ARGO_HOOK,
  ARGO_POLICIES,
  HELM_EVENTS,
  HELM_HOOK,
  integerIn,
  SYNC_WAVE,
  wordsIn,
} from './hooks.ts';
import type { KubeObject, ObjectMeta } from './types.ts';

const FLUX = 'kustomize.toolkit.fluxcd.io';
const FLUX_MARKS = {
  reconcile: `${FLUX}/reconcile`,
  ssa: `${FLUX}/ssa`,
  force: `${FLUX}/force`,
  prune: `${FLUX}/prune`,
};
const SYNC_OPTIONS = 'argocd.argoproj.io/sync-options';

/** Flux reads each mark from the annotations and the labels, in any case. */
function hasFluxMark({ annotations, labels }: ObjectMeta, name: keyof typeof FLUX_MARKS, value: string): boolean {
  const key = FLUX_MARKS[name];
  return annotations?.[key]?.toLowerCase() === value || labels?.[key]?.toLowerCase() === value;
}

export function hasSyncOption({ annotations }: ObjectMeta, option: string): boolean {
  const options = annotations?.[SYNC_OPTIONS];
  return options !== undefined && wordsIn(options).includes(option);
}

/** The mark, in words, by which Flux neither applies nor prunes an object. */
export function exclusionMarkOf(metadata: ObjectMeta): string | undefined {
  if (hasFluxMark(metadata, 'reconcile', 'disabled')) return `${FLUX}/reconcile: disabled`;
  return hasFluxMark(metadata, 'ssa', 'ignore') ? `${FLUX}/ssa: Ignore` : undefined;
}

/** The value of `trueup.dev/update` that the marks amount to. */
export function markedUpdatePolicy(metadata: ObjectMeta): 'on-delete' | 'recreate' | undefined {
  if (hasFluxMark(metadata, 'ssa', 'ifnotpresent')) return 'on-delete';
  return hasFluxMark(metadata, 'force', 'enabled') || hasSyncOption(metadata, 'Force=true') ? 'recreate' : undefined;
}

/** Whether fields that were added by hand are removed. The object's marks overrule the policy. */
export function revertsEdits(metadata: ObjectMeta, policy: { readonly revertEdits: boolean }): boolean {
  if (hasFluxMark(metadata, 'ssa', 'merge')) return false;
  return policy.revertEdits || hasFluxMark(metadata, 'ssa', 'override') || hasSyncOption(metadata, 'Replace=true');
}

const oneOf = (pattern: RegExp) => (word: string) => pattern.test(word);
const isInteger = (word: string): boolean => integerIn(word) !== undefined;
const anything = (): boolean => true;

/** By annotation: whether one word of its value is honoured, or only records what the tool has done. */
const HONOURED: Readonly<Record<string, (word: string) => boolean>> = {
  [HELM_HOOK]: (word) => Boolean(own(HELM_EVENTS, word.toLowerCase())) || word === 'crd-install',
  'helm.sh/hook-weight': isInteger,
  'helm.sh/hook-delete-policy': oneOf(/^(before-hook-creation|hook-succeeded|hook-failed)$/i),
  'helm.sh/hook-output-log-policy': oneOf(/^hook-(succeeded|failed)$/i),
  'helm.sh/resource-policy': oneOf(/^keep$/i),
  'helm.sh/chart': anything,
  [ARGO_HOOK]: (word) => Boolean(own(ARGO_EVENTS, word)),
  [`${ARGO_HOOK}-delete-policy`]: (word) => Boolean(own(ARGO_POLICIES, word)),
  [SYNC_WAVE]: isInteger,
  [SYNC_OPTIONS]: oneOf(
    /^((Prune|Delete)=(true|false|confirm)|(PruneLast|Replace|Force|SkipDryRunOnMissingResource)=(true|false)|(ServerSideApply|Validate)=true)$/,
  ),
  'argocd.argoproj.io/tracking-id': anything,
  [`${FLUX}/prune`]: oneOf(/^(enabled|disabled)$/i),
  [`${FLUX}/reconcile`]: oneOf(/^(enabled|disabled)$/i),
  [`${FLUX}/force`]: oneOf(/^(enabled|disabled)$/i),
  [`${FLUX}/ssa`]: oneOf(/^(Override|Merge|IfNotPresent|Ignore)$/i),
  [`${FLUX}/substitute`]: oneOf(/^disabled$/i),
};
const OTHER_TOOLS = /^(helm\.sh|argocd\.argoproj\.io|(kustomize|helm)\.toolkit\.fluxcd\.io|kapp\.k14s\.io)\//;

/** The other tools' annotations, or the words in them, that have no effect here. */
export function unhonouredMarks({ apiVersion, metadata }: KubeObject): { key: string; word?: string }[] {
  return Object.entries(metadata.annotations ?? {}).flatMap(([key, value]) => {
    if (!OTHER_TOOLS.test(key)) return [];
    const isHonoured = HONOURED[key];
    if (isHonoured) return wordsIn(value).flatMap((word) => (word === '' || isHonoured(word) ? [] : { key, word }));
    // On Argo CD's own kinds, an annotation is addressed to its controller.
    return apiVersion.startsWith('argoproj.io/') && key.startsWith('argocd.') ? [] : { key };
  });
}

// Reads the annotations that make an object a hook: trueup's own, Helm's and Argo CD's.
// See docs/reference/hooks.md. Pure.

import { at, isMap, own } from './data/values.ts';
import { HOOK_ANNOTATION, HOOK_DELETE_ANNOTATION, HOOK_WEIGHT_ANNOTATION, SHARED_ANNOTATION } from './well-known.ts';

export type ReleaseAction = 'install' | 'upgrade' | 'rollback' | 'delete';

/** When a hook runs. `sync` is among the members, at the hook's wave. */
export type LifecycleEvent = `${'pre' | 'post'}-${ReleaseAction}` | 'sync' | 'on-failure' | 'test';

export const DELETE_POLICIES = ['before-hook-creation', 'hook-succeeded', 'hook-failed'] as const;
export type DeletePolicy = (typeof DELETE_POLICIES)[number];

export interface LifecycleHook {
  /** Whose rules it follows. */
  readonly tool: 'trueup' | 'helm' | 'argo';
  /** Empty for an object that is never applied. */
  readonly events: readonly LifecycleEvent[];
  readonly weight: number;
  readonly deletePolicies: readonly DeletePolicy[];
  /** Its log is shown even if it succeeds. */
  readonly showsLog: boolean;
}

export const HELM_HOOK = 'helm.sh/hook';
export const ARGO_HOOK = 'argocd.argoproj.io/hook';
export const SYNC_WAVE = 'argocd.argoproj.io/sync-wave';
/** Set to `helm` on a chart's object that is a hook of both tools. Argo CD's annotation would otherwise count. */
export const HOOK_TOOL_ANNOTATION = 'trueup.dev/hook-tool';

type Vocabulary = Readonly<Record<string, readonly LifecycleEvent[]>>;

const PRE_APPLY = ['pre-install', 'pre-upgrade', 'pre-rollback'] as const;
const POST_APPLY = ['post-install', 'post-upgrade', 'post-rollback'] as const;
const named = (...events: LifecycleEvent[]): Vocabulary => Object.fromEntries(events.map((event) => [event, [event]]));

export const OWN_EVENTS: Vocabulary = {
  'pre-apply': PRE_APPLY,
  'post-apply': POST_APPLY,
  ...named('pre-delete', 'post-delete', 'on-failure', 'test'),
  skip: [],
};
export const HELM_EVENTS: Vocabulary = {
  ...named(...PRE_APPLY, ...POST_APPLY, 'pre-delete', 'post-delete', 'test'),
  'test-success': ['test'],
};
export const ARGO_EVENTS: Vocabulary = {
  PreSync: PRE_APPLY,
  Sync: ['sync'],
  PostSync: POST_APPLY,
  SyncFail: ['on-failure'],
  PreDelete: ['pre-delete'],
  PostDelete: ['post-delete'],
  Skip: [],
};
export const ARGO_POLICIES: Readonly<Record<string, DeletePolicy>> = {
  BeforeHookCreation: 'before-hook-creation',
  HookSucceeded: 'hook-succeeded',
  HookFailed: 'hook-failed',
};

export function wordsIn(list: unknown): string[] {
  return typeof list === 'string' ? list.split(',').map((word) => word.trim()) : [];
}

export function integerIn(text: unknown): number | undefined {
  return typeof text === 'string' && /^[-+]?\d{1,15}$/.test(text) ? Number(text) : undefined;
}

/** Undefined for an ordinary object. It need not be valid yet. */
export function hookSpecOf(object: unknown): LifecycleHook | undefined {
  const annotations = at(object, 'metadata.annotations');
  if (!isMap(annotations) || annotations[SHARED_ANNOTATION] === 'true') return undefined;
  if (!(HOOK_ANNOTATION in annotations || HELM_HOOK in annotations || ARGO_HOOK in annotations)) return undefined;
  const words = (key: string): string[] => wordsIn(annotations[key]);
  const helmWords = (key: string): string[] => words(key).map((word) => word.toLowerCase());
  const spec = (
    tool: LifecycleHook['tool'],
    events: LifecycleEvent[],
    weight: unknown,
    policies: unknown[],
  ): LifecycleHook => ({
    tool,
    events: [...new Set(events)],
    weight: integerIn(weight) ?? 0,
    deletePolicies:
      policies.length > 0 ? DELETE_POLICIES.filter((one) => policies.includes(one)) : [DELETE_POLICIES[0]],
    showsLog: helmWords('helm.sh/hook-output-log-policy').includes('hook-succeeded'),
  });

  if (HOOK_ANNOTATION in annotations) {
    const events = eventsOf(words(HOOK_ANNOTATION), OWN_EVENTS);
    return spec('trueup', events, annotations[HOOK_WEIGHT_ANNOTATION], words(HOOK_DELETE_ANNOTATION));
  }
  const [helmWeight, helmPolicies] = [annotations['helm.sh/hook-weight'], helmWords('helm.sh/hook-delete-policy')];
  if (ARGO_HOOK in annotations && annotations[HOOK_TOOL_ANNOTATION] !== 'helm') {
    const policies = words(`${ARGO_HOOK}-delete-policy`).flatMap((word) => own(ARGO_POLICIES, word) ?? []);
    const events = eventsOf(words(ARGO_HOOK), ARGO_EVENTS);
    return spec('argo', events, annotations[SYNC_WAVE] ?? helmWeight, [...policies, ...helmPolicies]);
  }
  // A word that Helm does not know, such as Helm 2's `crd-install`, makes no hook.
  const events = helmWords(HELM_HOOK);
  return events.length > 0 && events.every((word) => own(HELM_EVENTS, word))
    ? spec('helm', eventsOf(events, HELM_EVENTS), helmWeight, helmPolicies)
    : undefined;
}

function eventsOf(words: readonly string[], vocabulary: Vocabulary): LifecycleEvent[] {
  return words.flatMap((word) => (own(vocabulary, word) as LifecycleEvent[] | undefined) ?? []);
}

/** Whether an apply of the source may create the object: it is a member, or a hook of an install or an upgrade. */
export function isCreatedByApply(object: unknown): boolean {
  return hookSpecOf(object)?.events.some((event) => /install|upgrade|sync/.test(event)) ?? true;
}

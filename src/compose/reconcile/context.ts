import type { ChildStrategy, Verdicts } from '../../engine/resource/children/types.ts';
import type { Client } from '../../kube/client.ts';
import { matches } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Caches, Collection } from '../caches.ts';
import type { ChildRule, ControllerDefinition, Hooks, ParentRule, ResolvedRule } from '../definition.ts';
import type { RelatedObjects } from '../related.ts';
import { WriteHistory } from './hot-loops.ts';
import { ParentStatusWriter } from './status.ts';

export type WatchedRule<Rule> = ResolvedRule<Rule> & { readonly collection: Collection };

/** What one running controller gives each of its syncs. */
export interface ReconcileContext {
  readonly definition: ControllerDefinition;
  readonly hooks: Hooks;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly caches: Caches;
  readonly strategy: ChildStrategy;
  readonly children: readonly WatchedRule<ChildRule>[];
  readonly related: RelatedObjects | undefined;
  /** `namespace` is where a cluster-scoped parent's are made. */
  readonly revisions: { readonly collection: Collection; readonly namespace: string } | undefined;
}

/** What is remembered of one parent between its syncs. Losing it costs a few dry runs. */
export class ParentState {
  readonly verdicts = new Map<string, Verdicts>();
  readonly loops = new WriteHistory();
  readonly status = new ParentStatusWriter();
}

export function matchesParentRule(
  rule: Pick<ParentRule, 'labelSelector' | 'annotationSelector'>,
  { metadata }: KubeObject,
): boolean {
  return matches(rule.labelSelector, metadata.labels) && matches(rule.annotationSelector, metadata.annotations);
}

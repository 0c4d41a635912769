import type { ChildStrategy, Verdicts } from '../../engine/resource/children/types.ts';
import type { Client } from '../../kube/client.ts';
import { matches } from '../../objects/selectors.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { Caches, Collection } from '../caches.ts';
import type { ChildRule, Definition, Hooks, ParentRule, Resolved } from '../definition.ts';
import type { Related } from '../related.ts';
import { Loops } from './loops.ts';
import { StatusWriter } from './status.ts';

export type Watched<Rule> = Resolved<Rule> & { readonly collection: Collection };

/** What one running controller gives each of its syncs. */
export interface Workshop {
  readonly definition: Definition;
  readonly hooks: Hooks;
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly caches: Caches;
  readonly strategy: ChildStrategy;
  readonly children: readonly Watched<ChildRule>[];
  readonly related: Related | undefined;
  /** `namespace` is where a cluster-scoped parent's are made. */
  readonly revisions: { readonly collection: Collection; readonly namespace: string } | undefined;
}

/** What is remembered of one parent between its syncs. Losing it costs a few dry runs. */
export class Memory {
  readonly verdicts = new Map<string, Verdicts>();
  readonly loops = new Loops();
  readonly status = new StatusWriter();
}

export function isHandled(
  rule: Pick<ParentRule, 'labelSelector' | 'annotationSelector'>,
  { metadata }: KubeObject,
): boolean {
  return matches(rule.labelSelector, metadata.labels) && matches(rule.annotationSelector, metadata.annotations);
}

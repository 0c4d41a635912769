// What a sync is given: by its controller, and by the earlier syncs of the same parent.

import type { DependentsCache } from '../../engine/guards/object-index.ts';
import { DryRunCache, type ChildStrategy } from '../../engine/resource/children/strategy.ts';
import type { Client } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import type { ChildRule, ControllerDefinition, ControllerHooks, ResolvedRule } from '../definition.ts';
import type { HookEvent } from '../hooks/response.ts';
import type { NamespaceWatch } from '../namespaces.ts';
import type { RelatedObjects } from '../related.ts';
import type { WriteHistory } from './hot-loops.ts';
import { KeptChildren } from './kept.ts';
import { ParentStatusWriter } from './status.ts';

export type WatchedRule<Rule> = ResolvedRule<Rule> & { readonly informer: SharedInformer };

/** What one running controller gives to each of its syncs. */
export interface ReconcileContext {
  readonly definition: ControllerDefinition;
  readonly hooks: ControllerHooks;
  readonly client: Client;
  readonly signal: AbortSignal;
  /** The informers of parents, children and ControllerRevisions. */
  readonly cache: InformerCache;
  readonly namespaces: NamespaceWatch;
  /** The deletion guard's lists, so that deleting many children does not list the cluster for each. */
  readonly dependents: DependentsCache;
  readonly strategy: ChildStrategy;
  readonly children: readonly WatchedRule<ChildRule>[];
  readonly related: RelatedObjects | undefined;
  /** Only with rolling updates. */
  readonly revisions: SharedInformer | undefined;
  /** Where the ControllerRevisions of cluster-scoped parents are stored. */
  readonly revisionNamespace: string;
}

/** What is remembered about one parent between its syncs. Losing it costs only a few requests. */
export class ParentState {
  readonly uid: string | undefined;
  readonly dryRuns = new DryRunCache();
  readonly kept = new KeptChildren();
  readonly writes: WriteHistory = new Map();
  readonly status = new ParentStatusWriter();
  /** The events in the hook's last response. */
  events: readonly HookEvent[] = [];

  constructor(uid: string | undefined) {
    this.uid = uid;
  }
}

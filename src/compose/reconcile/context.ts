// The state of a sync: what its controller gives it, what earlier syncs of the parent left, and what it finds itself.

import type { Problem } from '../../base/errors.ts';
import {
  bookkeepingManager,
  DryRunCache,
  type ChildStrategy,
  type DependentsCache,
  type LiveObject,
  type ResourceManager,
  type SkipReason,
} from '../../engine/index.ts';
import type { Client } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import type { SharedInformer } from '../../kube/shared-informer.ts';
import type { KubeObject } from '../../objects/types.ts';
import type {
  ChildRule,
  ControllerDefinition,
  ControllerHooks,
  ObjectGroup,
  ParentRule,
  ResolvedRule,
} from '../definition.ts';
import type { HookEvent } from '../hooks/response.ts';
import type { NamespaceWatch } from '../namespaces.ts';
import type { RelatedObjects } from '../related.ts';
import type { SyncDecision } from './desired.ts';
import { HotLoopDetector, type ChildWrite, type WriteHistory } from './hot-loops.ts';

export type WatchedRule<Rule> = ResolvedRule<Rule> & { readonly informer: SharedInformer };

/** What one running controller gives to each of its syncs. */
export interface ReconcileContext {
  readonly definition: ControllerDefinition;
  readonly hooks: ControllerHooks;
  /** The Secrets from which the hooks' credentials were last read. */
  readonly credentialSecrets: () => Iterable<KubeObject>;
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

/** The deletion guard's last refusal to delete a child. `version` is of the parent and the child together. */
export interface KeptChild {
  readonly reason: SkipReason;
  readonly version: string;
  readonly since: number;
  readonly recheckAt: number;
}

/** What is remembered about one parent between its syncs. Losing it costs only a few requests. */
export class ParentState {
  readonly uid: string | undefined;
  readonly dryRuns = new DryRunCache();
  /** By the child's UID. */
  readonly kept = new Map<string | undefined, KeptChild>();
  readonly writes: WriteHistory = new Map();
  /** Of the status that was last sent and the one that it left stored. Empty if none has had to be sent. */
  statusDigest: string | undefined;
  /** Whether the parent's schema has room for the condition `SyncError`. Undefined until a sync has failed. */
  keepsSyncError: boolean | undefined;
  /** The events in the hook's last response. */
  events: readonly HookEvent[] = [];

  constructor(uid: string | undefined) {
    this.uid = uid;
  }
}

/** One sync of one parent. Each stage reads what the earlier ones have left here, and adds its own results. */
export class ParentSync {
  readonly context: ReconcileContext;
  readonly rule: ResolvedRule<ParentRule>;
  readonly state: ParentState;
  readonly queuedAt: number;
  /** For statuses, finalizers, owner references and ControllerRevisions, which `trueup.dev/protect` must not stop. */
  readonly bookkeeper: ResourceManager;
  readonly hotLoops: HotLoopDetector;
  /** As it was last read or written. */
  parent: KubeObject;
  observed: ReadonlyMap<string, LiveObject> = new Map();
  related: readonly ObjectGroup[] = [];
  /** Undefined until the hook has given a response. */
  decision: SyncDecision | undefined;

  readonly writes: ChildWrite[] = [];
  /** These two may quote a Secret. `reconcileParent` returns the ones that are fit to show. */
  readonly rawProblems: Problem[] = [];
  readonly rawWarnings: Problem[] = [];
  /** The keys of desired children whose name is taken by somebody else's object. */
  readonly nameConflicts: string[] = [];
  /** The sync stopped early, so having no problems does not mean that the parent has recovered. */
  hadConflict = false;
  /** Milliseconds after which the parent must be synced again, since no watch event may announce the need. */
  requeueDelay = Infinity;

  constructor(
    context: ReconcileContext,
    rule: ResolvedRule<ParentRule>,
    parent: KubeObject,
    state: ParentState,
    queuedAt: number,
  ) {
    this.context = context;
    this.rule = rule;
    this.parent = parent;
    this.state = state;
    this.queuedAt = queuedAt;
    this.bookkeeper = bookkeepingManager(context.client, { cache: context.cache });
    this.hotLoops = new HotLoopDetector(state.writes, context.client.clock, this);
  }

  requeueAfter(delay: number): void {
    this.requeueDelay = Math.min(this.requeueDelay, delay);
  }
}

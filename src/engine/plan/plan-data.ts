import type { Problem } from '../../base/errors.ts';
import type { Discovery } from '../../kube/discovery.ts';
import type { ReadinessRule } from '../../objects/readiness/rules.ts';
import type { Dependencies } from '../desired/dependencies.ts';
import type { App } from '../model/app.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { Policy } from '../model/policy.ts';
import type { Removal, Step } from '../model/steps.ts';
import type { StoredRevision } from '../record/history.ts';
import type { MemberFiles } from '../record/inventory.ts';
import type { ApplySetParent } from '../record/parent.ts';
import type { NamespaceState } from './namespaces.ts';
import type { ReleasePlan } from './release-plan.ts';
import type { UnlistedMembers } from './unlisted-members.ts';

/** A plan as the engine sees it: what was read and what was decided, with no client and no callback. */
export interface PlanData {
  readonly app: App;
  /** `delete` ends the app. */
  readonly operation: 'apply' | 'delete';
  readonly policy: Policy;
  /** If the plan covers only some of a project's components, which. */
  readonly components: readonly string[] | undefined;
  readonly readiness: readonly ReadinessRule[];
  /** A few words for the history. */
  readonly description: string | undefined;
  /** Set for a rollback: the chart renders of the revision that it returns to. */
  readonly restoredRenders: StoredRevision['renders'];

  readonly discovery: Discovery;
  readonly parent: ApplySetParent | undefined;
  readonly digestKey: Buffer;
  /** Undefined if the app declares its own namespace. */
  readonly appNamespace: NamespaceState | undefined;
  /** The components' own namespaces that the run creates. They do not become members. */
  readonly newNamespaces: readonly string[];

  /** By object key, in the order of the source. */
  readonly steps: ReadonlyMap<string, Step>;
  readonly removals: readonly Removal[];
  /** The members of the components that the plan does not cover. */
  readonly unselected: ReadonlyMap<string, DesiredObject>;
  readonly unlisted: readonly UnlistedMembers[];
  /** What the inventory is to say about the file of each member. */
  readonly files: MemberFiles;
  /** What it is to say about the inputs of renderers. */
  readonly inputs: readonly string[];
  readonly dependencies: Dependencies;
  readonly releases: ReleasePlan;
  /** Applying the plan would certainly write nothing, not even to the ApplySet parent. */
  readonly isNoOp: boolean;
  /** With any of these, the plan cannot be applied. */
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
}

/** Narrows a plan that has no problems, or adds some. It also sees a plan that is made again under the Lease. */
export type PlanFilter = (data: PlanData) => PlanData | Promise<PlanData>;

/** Turns the deletions that `isSpared` picks, by default all, into keeps. */
export function keeping(data: PlanData, reason: string, isSpared?: (removal: Removal) => boolean): PlanData {
  const filter = (removal: Removal): Removal =>
    removal.action === 'delete' && (isSpared?.(removal) ?? true) ? { ...removal, action: 'keep', reason } : removal;
  return { ...data, removals: data.removals.map(filter) };
}

/** For a rollback that nobody reviews: it may delete only what the failed run created. */
export function pruneOnly(keys: ReadonlySet<string>): PlanFilter {
  return (data) => keeping(data, 'the run that failed did not create it', ({ key }) => !keys.has(key));
}

// Calls the sync or finalize hook: once, or during a rolling update once for each revision of the parent.

import type { LiveObject } from '../../engine/model/live-object.ts';
import type { DryRunCache } from '../../engine/resource/children/strategy.ts';
import { kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ControllerHook, ObjectGroup, SyncRequest } from '../definition.ts';
import { parseHookResponse, type HookResponse } from '../hooks/response.ts';
import type { ParentScope } from './bookkeeping.ts';
import type { ReconcileContext } from './context.ts';
import { desiredChildren, selectorOf, type DesiredChild, type DesiredChildren } from './desired.ts';
import { claimRevisions, saveRevisions } from './revisions.ts';
import { advanceRollingUpdate, type UpdatedCondition } from './rolling-update.ts';
import { withoutSyncError } from './status.ts';

export interface HookCall {
  readonly hook: ControllerHook<SyncRequest>;
  readonly scope: ParentScope;
  readonly observed: ReadonlyMap<string, LiveObject>;
  readonly related: readonly ObjectGroup[];
  readonly finalizing: boolean;
  readonly managesChildren: boolean;
  readonly dryRuns: DryRunCache;
}

/** The hook's response, with its children ready to be written. */
export interface SyncDecision extends HookResponse, DesiredChildren {
  /** Only with rolling updates. */
  readonly updated?: UpdatedCondition;
}

export async function callSyncHook(context: ReconcileContext, call: HookCall): Promise<SyncDecision> {
  const { definition, children: rules, revisions: informer, revisionNamespace: namespace, strategy, signal } = context;
  const { hook, scope, observed, related, finalizing, dryRuns } = call;
  const children = rules.map(({ resource }) => ({
    resource,
    objects: [...observed.values()].flatMap((child) =>
      kindKey(child.resource) === kindKey(resource) ? child.object : [],
    ),
  }));
  const callFor = async (parent: KubeObject): Promise<SyncDecision> => {
    const request = { parent: withoutSyncError(parent), children, related, finalizing };
    const response = parseHookResponse(await hook.call(request, signal), definition.kind, hook.isStrict);
    return { ...response, ...desiredChildren(definition, rules, parent, response.children) };
  };
  const selector = selectorOf(definition, scope.parent);
  if (!informer || !selector || !call.managesChildren) return callFor(scope.parent);

  const revisions = await claimRevisions({ ...definition, ...scope, informer, namespace, selector });
  const decisions = await Promise.all(revisions.map(({ parent }) => callFor(parent)));
  const latest = decisions[0] as SyncDecision;
  // A faulty response must not strike children off their revisions, since they would then be updated all at once.
  if (latest.unownable.length > 0) return { ...latest, desired: new Map(), finalized: false };
  const isUpToDate = async (desired: DesiredChild, live: KubeObject): Promise<boolean> => {
    const input = { desired, live, owner: scope.parent, recreates: desired.update === 'recreate', dryRuns };
    return (await scope.bookkeeper.diff(strategy, { ...input, isQuery: true })).fields.length === 0;
  };
  const updated = await advanceRollingUpdate({ revisions, desired: latest.desired, observed, isUpToDate });
  await saveRevisions(scope, revisions);

  const desired = new Map(latest.desired);
  for (const [index, revision] of revisions.entries()) {
    for (const key of revision.children) {
      const newest = desired.get(key) as DesiredChild;
      // A child that the hook omits for the child's own revision still has to wait its turn.
      desired.set(key, decisions[index]?.desired.get(key) ?? { ...newest, update: 'never' });
    }
  }
  const resyncAfterSeconds = Math.min(...decisions.map((decision) => decision.resyncAfterSeconds));
  return { ...latest, desired, updated, resyncAfterSeconds, finalized: decisions.every(({ finalized }) => finalized) };
}

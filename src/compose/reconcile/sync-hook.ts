// Asks the hook what a parent should have: once, or during a rolling update once for each revision.

import type { Problem } from '../../base/errors.ts';
import type { ObservedChild, OwnerScope } from '../../engine/resource/children/types.ts';
import type { Resource } from '../../kube/resource.ts';
import { kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ControllerHook, ObjectGroup, SyncRequest } from '../definition.ts';
import { parseHookResponse, type HookResponse } from '../hooks/response.ts';
import type { ReconcileContext } from './context.ts';
import { desiredChildren, selectorOf, type ManagedChild } from './desired.ts';
import { claimRevisions, saveRevisions } from './revisions.ts';
import { advanceRollingUpdate, type UpdatedCondition } from './rolling-update.ts';
import { withoutSyncError } from './status.ts';

export interface HookCall {
  readonly hook: ControllerHook<SyncRequest>;
  readonly family: OwnerScope;
  readonly resource: Resource;
  readonly observed: ReadonlyMap<string, ObservedChild>;
  readonly related: readonly ObjectGroup[];
  readonly finalizing: boolean;
  readonly managesChildren: boolean;
}

export interface SyncDecision extends HookResponse {
  readonly desired: ReadonlyMap<string, ManagedChild>;
  readonly unownable: readonly Problem[];
  readonly updated?: UpdatedCondition;
}

export async function callSyncHook(context: ReconcileContext, question: HookCall): Promise<SyncDecision> {
  const { definition, children: rules, revisions: storage, strategy, signal } = context;
  const { hook, family, resource, observed, related, finalizing } = question;
  const children = rules.map((rule) => ({
    resource: rule.resource,
    objects: [...observed.values()].flatMap((child) =>
      kindKey(child.resource) === kindKey(rule.resource) ? child.object : [],
    ),
  }));
  const ask = async (parent: KubeObject): Promise<SyncDecision> => {
    const response = parseHookResponse(
      await hook.call({ parent: withoutSyncError(parent), children, related, finalizing }, signal),
      definition.kind,
      hook.isStrict,
    );
    return { ...response, ...desiredChildren(definition, rules, parent, response.children) };
  };
  const selector = selectorOf(definition, family.owner);
  if (!storage || !selector || !question.managesChildren) return ask(family.owner);

  const revisions = await claimRevisions({ ...definition, ...storage, family, resource, selector });
  const decisions = await Promise.all(revisions.map(({ parent }) => ask(parent)));
  const latest = decisions[0] as SyncDecision;
  // A slip in the answer must not strike children off their revisions, since they would come back all at once.
  if (latest.unownable.length > 0) return { ...latest, desired: new Map(), finalized: false };
  const isUpToDate = async (child: ManagedChild, live: KubeObject): Promise<boolean> =>
    (await strategy.compare(family, child, live, true)).fields.length === 0;
  const updated = await advanceRollingUpdate({ revisions, desired: latest.desired, observed, isUpToDate });
  await saveRevisions(family, revisions);

  const desired = new Map(latest.desired);
  for (const [index, revision] of revisions.entries()) {
    for (const key of revision.children) {
      const newest = desired.get(key) as ManagedChild;
      // A child that its own revision no longer describes still has to wait its turn.
      desired.set(key, decisions[index]?.desired.get(key) ?? { ...newest, update: 'never' });
    }
  }
  const resyncAfterSeconds = Math.min(...decisions.map((decision) => decision.resyncAfterSeconds));
  return { ...latest, desired, updated, resyncAfterSeconds, finalized: decisions.every(({ finalized }) => finalized) };
}

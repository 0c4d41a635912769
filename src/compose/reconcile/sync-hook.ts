// Calls the sync or finalize hook: once, or during a rolling update once for each revision of the parent.

import { groupBy } from '../../base/collections.ts';
import { kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ControllerHook, SyncRequest } from '../definition.ts';
import { parseHookResponse } from '../hooks/response.ts';
import type { ParentSync } from './context.ts';
import { desiredChildren, selectorOf, type DesiredChild, type SyncDecision } from './desired.ts';
import { claimRevisions, saveRevisions } from './revisions.ts';
import { advanceRollingUpdate } from './rolling-update.ts';
import { withoutSyncError } from './status.ts';

/** `rolls` is false if the parent's children will not be written, so that no revision is needed. */
export async function callSyncHook(
  sync: ParentSync,
  hook: ControllerHook<SyncRequest>,
  { finalizing, rolls }: { finalizing: boolean; rolls: boolean },
): Promise<SyncDecision> {
  const { definition, children: rules, revisions: informer, signal } = sync.context;
  const { observed, related } = sync;
  const byKind = groupBy(observed.values(), ({ resource }) => kindKey(resource));
  const children = rules.map(({ resource }) => ({
    resource,
    objects: byKind.get(kindKey(resource))?.map(({ object }) => object) ?? [],
  }));
  const callFor = async (parent: KubeObject): Promise<SyncDecision> => {
    const request = { parent: withoutSyncError(parent), children, related, finalizing };
    const response = parseHookResponse(await hook.call(request, signal), definition.kind, hook.isStrict);
    return { ...response, ...desiredChildren(definition, rules, parent, response.children) };
  };
  const selector = selectorOf(definition, sync.parent);
  if (!informer || !selector || !rolls) return callFor(sync.parent);

  const revisions = await claimRevisions(sync, informer, selector);
  const decisions = await Promise.all(revisions.map(({ parent }) => callFor(parent)));
  const latest = decisions[0] as SyncDecision;
  // A faulty response must not strike children off their revisions, since they would then be updated all at once.
  if (latest.unownable.length > 0) return { ...latest, desired: new Map(), finalized: false };
  const updated = await advanceRollingUpdate(sync, revisions, latest.desired);
  await saveRevisions(sync, revisions);

  const desired = new Map(latest.desired);
  for (const [index, revision] of revisions.entries()) {
    for (const key of revision.children) {
      const newest = desired.get(key) as DesiredChild;
      // A child that the hook omits for the child's own revision still has to wait its turn.
      desired.set(key, decisions[index]?.desired.get(key) ?? { ...newest, method: 'OnDelete' });
    }
  }
  const resyncAfterSeconds = Math.min(...decisions.map((decision) => decision.resyncAfterSeconds));
  return { ...latest, desired, updated, resyncAfterSeconds, finalized: decisions.every(({ finalized }) => finalized) };
}

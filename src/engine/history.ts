// An app's revisions in one cluster, and the ways back to one of them.

import { TrueupError } from '../base/errors.ts';
import type { Client } from '../kube/client.ts';
import { refKey } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { appNotFound, type App } from './model/app.ts';
import type { Policy } from './model/policy.ts';
import type { DesiredState } from './plan/desired-state.ts';
import type { PlanData } from './plan/plan-data.ts';
import { Plan } from './plan/plan.ts';
import type { PlanRequest } from './plan/planner.ts';
import { isSelected } from './plan/selection.ts';
import { isFleetWide, releaseIn } from './record/fleet-release.ts';
import { isGood, objectsOf, recordedCommit, rolledBackDigest, type StoredRevision } from './record/history.ts';
import { ApplySetWriter, readApplySetParent, type ApplySetParent } from './record/parent.ts';
import { findRevision, noSuchRevision } from './record/revision-names.ts';
import type { ApplyResult } from './run/events.ts';
import { digestOfPlan } from './run/revision-writer.ts';

export function chooseRevision(
  app: App,
  parent: ApplySetParent | undefined,
  wanted: number | string | undefined,
): StoredRevision {
  if (!parent) throw appNotFound(app);
  const { history: revisions, state } = parent;
  // A run that was killed recorded nothing, so the latest revision is no longer the one in force.
  const inForce = state === 'running' ? undefined : revisions.at(-1)?.digest;
  const chosen =
    wanted === undefined
      ? revisions.findLast((revision) => isGood(revision) && revision.digest !== inForce)
      : findRevision(revisions, wanted);
  if (chosen) return chosen;
  throw new TrueupError({
    code: 'NoRevision',
    message: wanted === undefined ? 'there is no earlier revision that succeeded' : noSuchRevision(revisions, wanted),
    hint:
      revisions.length > 0
        ? `name one of the revisions ${revisions.map(({ number }) => number).join(', ')}`
        : 'the app has no history',
  });
}

/** A revision's objects, or those of some of its components. */
export async function desiredStateOf(
  client: Client,
  app: App,
  revision: StoredRevision,
  components = revision.only,
): Promise<DesiredState> {
  const objects = await objectsOf(client, app, revision);
  const isWanted = (object: KubeObject): boolean => !components || isSelected(object, components);
  return {
    objects: objects.filter(isWanted),
    selection: components && { components, declaredElsewhere: async () => objects.filter((one) => !isWanted(one)) },
    readiness: revision.readiness,
    restoredRenders: revision.renders ?? {},
    description: `rollback to ${revision.number}`,
    release: isFleetWide(revision) ? releaseIn(revision) : undefined,
    findCommit: async () => recordedCommit(revision),
  };
}

/** A revision that was made across a fleet keeps the fleet's rule that a finished Job is not run again. */
export function restoreRequest(desired: DesiredState, policy: Policy): Omit<PlanRequest, 'app'> {
  const { objects, release, findCommit: _, ...rest } = desired;
  return { ...rest, load: async () => objects, policy: release ? { ...policy, missingJobs: 'skip' } : policy };
}

/** The way back from a run. Nobody reviews it, so it stays within that run's components. */
export interface Undo {
  readonly revision: StoredRevision;
  readonly desired: DesiredState;
  /** The keys of the objects that the run created, or may have. The undo must prune no others. */
  readonly pruneOnly: ReadonlySet<string>;
  /** To record on the revision that the undo adds. */
  readonly undoes: string;
}

/** For a run that failed, or that is part of a rollout that failed. A string is why it cannot be undone. */
export async function undoOf(client: Client, undone: Plan, { state, outcomes }: ApplyResult): Promise<Undo | string> {
  const data = Plan.dataOf(undone);
  const before = data.parent?.history ?? [];
  const now = (await readApplySetParent(client, data.app))?.history ?? [];
  const newer = now.filter(({ number }) => number > (before.at(-1)?.number ?? 0));
  // The run itself has added at most one revision, and no good one if it failed.
  const foreign = newer[1] ? newer.at(-1) : newer.find((added) => state === 'failed' && isGood(added));
  if (foreign) return `not rolled back, since another run has applied revision ${foreign.number} meanwhile`;
  const revision = before.findLast(isGood);
  if (!revision) return 'there is no good revision to roll back to';
  if (revision.number === now.at(-1)?.number)
    return `not rolled back, since revision ${revision.number} is both the last good one and the one that was applied`;
  const created = outcomes.filter((outcome) => outcome.action === 'create' && outcome.state !== 'skipped');
  return {
    revision,
    desired: await desiredStateOf(client, data.app, revision, data.components),
    pruneOnly: new Set(created.map(({ object }) => refKey(object))),
    undoes: digestOfPlan(data),
  };
}

/** Whether the app's latest revision is the undo of a run with exactly this plan's objects. */
export function wasRolledBack(data: PlanData): boolean {
  const undone = rolledBackDigest(data.parent?.history ?? []);
  return undone !== undefined && undone === digestOfPlan(data);
}

/** The digest of the revision that the plan would leave. Undefined if it covers only some components. */
export function revisionDigestOf(plan: Plan): string | undefined {
  const data = Plan.dataOf(plan);
  return data.components ? undefined : digestOfPlan(data);
}

/** Whether applying the plan would add a revision, unlike a repair of drift. */
export function addsRevision(plan: Plan): boolean {
  const data = Plan.dataOf(plan);
  // A revision also holds the components that the plan leaves out, so their digests cannot be compared.
  if (data.unselected.size > 0) return plan.hasChanges;
  return digestOfPlan(data) !== data.parent?.history.at(-1)?.digest;
}

/** For a front end that watches readiness itself. Once a later revision exists, the ready objects may be that one's. */
export function markRevisionReady(client: Client, app: App, number: number): Promise<void> {
  return amendRevision(
    client,
    app,
    number,
    (revision, isLatest) => isLatest && revision.ready === false && { ...revision, ready: true },
  );
}

/** For a source that has changed to just what a rollback restored, and so adds no revision. */
export function endRollbackHold(client: Client, app: App, number: number): Promise<void> {
  return amendRevision(client, app, number, (revision) => ({ ...revision, holdsAgainst: undefined }));
}

/** Does nothing while a run is under way, since that owns the history. */
async function amendRevision(
  client: Client,
  app: App,
  number: number,
  amend: (revision: StoredRevision, isLatest: boolean) => StoredRevision | false,
): Promise<void> {
  const parent = await readApplySetParent(client, app);
  const revision = parent?.history.find((one) => one.number === number);
  const amended = revision && amend(revision, revision === parent?.history.at(-1));
  if (!parent?.key || parent.state === 'running' || !amended) return;
  const revisions = parent.history.map((one) => (one === revision ? amended : one));
  await new ApplySetWriter(app, parent, parent.key).recordWait(client, revisions);
}

// What an app's stored revisions hold, and how two of them differ. No Secret's value leaves here.

import { groupBy, sortedUnique } from '../base/collections.ts';
import type { Problem } from '../base/errors.ts';
import {
  chooseRevision,
  compare,
  objectsOf,
  shownRevisions,
  type Change,
  type Revision,
  type StoredRevision,
} from '../engine/index.ts';
import { hookSpecOf } from '../objects/hooks.ts';
import { redacted } from '../objects/redact.ts';
import type { KubeObject } from '../objects/types.ts';
import type { ConnectedApp, TargetParent } from './connect.ts';
import { failureProblems, inEach, merged } from './each-target.ts';
import { findRelease, historiesOf } from './fleet-history.ts';
import { installedParents } from './status.ts';

export interface RevisionContent {
  readonly revision: Revision;
  readonly objects: readonly KubeObject[];
  readonly hooks: readonly KubeObject[];
}

export interface RevisionComparison {
  readonly from: Revision;
  readonly to: Revision;
  /** A hook's change has a note that says when the hook runs. */
  readonly changes: readonly Change[];
}

/** `problems` are about the clusters of a fleet that could not be read. */
type ByCluster<Result> = Promise<{ clusters: readonly (Result & { cluster: string })[]; problems: Problem[] }>;
type Loaded = { readonly revision: Revision; readonly objects: readonly KubeObject[] };

/** `wanted` is whatever a rollback takes. */
export function readRevisions(app: ConnectedApp, wanted: string): ByCluster<RevisionContent> {
  return withRevisions(app, [wanted], ([loaded]) => {
    const { revision, objects } = loaded as Loaded;
    const shown = (isHook: boolean): KubeObject[] =>
      objects.filter((object) => Boolean(hookSpecOf(object)) === isHook).map((object) => redacted(object));
    return { revision, objects: shown(false), hooks: shown(true) };
  });
}

/** `to` is each cluster's latest revision by default. */
export function compareRevisions(app: ConnectedApp, from: string, to?: string): ByCluster<RevisionComparison> {
  return withRevisions(app, [from, to], (both) => {
    const [before, after] = both as [Loaded, Loaded];
    return { from: before.revision, to: after.revision, changes: changesBetween(before.objects, after.objects) };
  });
}

/** A hook may have the name of a member, or of a hook for another event, so only those of one role are matched. */
function changesBetween(before: readonly KubeObject[], after: readonly KubeObject[]): Change[] {
  const [was, is] = [groupBy(before, roleOf), groupBy(after, roleOf)];
  // Stored objects have their namespaces, and the changes are to name them.
  const side = (objects: KubeObject[] = []) => ({ objects, namespace: '' });
  return sortedUnique([...was.keys(), ...is.keys()]).flatMap((role) =>
    compare(side(was.get(role)), side(is.get(role))).map((change) =>
      role ? { ...change, notes: [role, ...change.notes] } : change,
    ),
  );
}

/** Empty for a member. */
function roleOf(object: KubeObject): string {
  const hook = hookSpecOf(object);
  return hook ? `hook: ${hook.events.join(', ') || 'skipped'}` : '';
}

/** Runs `task` for each cluster that has all the named revisions. Undefined names the latest. */
async function withRevisions<Result>(
  app: ConnectedApp,
  names: readonly (string | undefined)[],
  task: (revisions: readonly Loaded[]) => Result,
): ByCluster<Result> {
  const { env } = app;
  const { results: parents, problems } = await installedParents(app);
  if (parents.length === 0) return { clusters: [], problems };
  const histories = new Map(historiesOf(parents).map(({ cluster, revisions }) => [cluster, revisions]));
  const choices = names.map((name) => choose(app, parents, name));

  const { results, failures } = await inEach(parents, async ({ target, cluster, app: own }) => {
    const chosen = choices.flatMap((choice) => choice.get(target.name) ?? []);
    if (chosen.length < names.length) return undefined;
    const shown = shownRevisions(histories.get(target.name) ?? []);
    const load = async (stored: StoredRevision): Promise<Loaded> => ({
      revision: shown.find(({ number }) => number === stored.number) as Revision,
      objects: await objectsOf(cluster.client.with({ signal: env.signal }), own, stored),
    });
    return { cluster: target.name, ...task(await Promise.all(chosen.map(load))) };
  });
  const lacking = parents.flatMap(({ target: { name: cluster } }) =>
    names.flatMap((name, index) =>
      choices[index]?.has(cluster)
        ? []
        : { code: 'NoRevision', cluster, message: `has no revision ${name ?? 'at all'}` },
    ),
  );
  // With no cluster left there is no answer, which must not pass for "no difference".
  if (results.length > 0) for (const warning of merged(lacking)) env.onWarning(warning);
  const errors = [...problems, ...failureProblems(failures), ...(results.length > 0 ? [] : merged(lacking))];
  return { clusters: results, problems: errors };
}

/** By cluster. In a fleet a name stands for one release, as it does in a rollback. */
function choose(
  { spec }: ConnectedApp,
  parents: readonly TargetParent[],
  name: string | undefined,
): ReadonlyMap<string, StoredRevision> {
  if (spec.fleet && name !== undefined) return findRelease(historiesOf(parents), name).revisions;
  return new Map(
    parents.flatMap(({ target, app, parent }) => {
      const revision = name === undefined ? parent?.history.at(-1) : chooseRevision(app, parent, name);
      return revision ? [[target.name, revision] as const] : [];
    }),
  );
}

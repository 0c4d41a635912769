// A revision from the app's history, enforced in place of a source that is refused, held back or rolled back.

import { commitOf, desiredStateOf, readApplySetParent, type StoredRevision, type Undo } from '../engine/index.ts';
import type { SyncContext } from './context.ts';
import type { RenderedSource } from './source/watcher.ts';

export interface StoredSource extends RenderedSource {
  readonly revision: number;
  /** The keys of the only objects to prune. A revision cannot tell an orphan from what a newer source declares. */
  readonly pruneOnly: ReadonlySet<string>;
  /** Identifies the objects whose failure led to this revision being restored. */
  readonly undoes: string | undefined;
}

export function isStored(source: RenderedSource): source is StoredSource {
  return 'pruneOnly' in source;
}

/** Undefined if the history is empty, or its latest revision has none of the sync's components. */
export async function latestRevision({ client, app, config }: SyncContext): Promise<StoredSource | undefined> {
  const history = (await readApplySetParent(client, app))?.history ?? [];
  const revision = history.at(-1);
  const components = revision?.only?.filter((name) => config.components?.includes(name) ?? true) ?? config.components;
  if (!revision || components?.length === 0) return undefined;
  const desired = await desiredStateOf(client, app, revision, components);
  return storedSource({ revision, desired, pruneOnly: new Set(), undoes: revision.undoes }, history);
}

export function storedSource(
  undo: Omit<Undo, 'undoes'> & Pick<StoredSource, 'undoes'>,
  history: readonly StoredRevision[],
): StoredSource {
  const { revision, desired, pruneOnly, undoes } = undo;
  const { description } = revision;
  // A rollback by hand has the commit of the revision that it restores, but not its description.
  const origin = [...history, revision].findLast((one) => one.digest === revision.digest && versionOf(one));
  const commit = (origin && versionOf(origin)) ?? commitOf(revision);
  return { ...desired, revision: revision.number, description, commit, pruneOnly, undoes };
}

/** A chart's version or an archive's digest, as `descriptionOf` has recorded it. */
function versionOf({ description = '' }: StoredRevision): string | undefined {
  return /^source version ([^\s,]+)/.exec(description)?.[1];
}

/** The description for the history. It starts with the commit, where release 0.1 looks for that. */
export function descriptionOf(source: RenderedSource): string | undefined {
  const { commit, description } = source;
  if (!commit || isStored(source)) return description;
  const noun = /^[0-9a-f]{40,64}$/.test(commit) ? 'commit' : 'source version';
  return [`${noun} ${commit}`, description].filter(Boolean).join(', ');
}

import { isSelected } from '../../engine/plan/selection.ts';
import { objectsOf, type StoredRevision } from '../../engine/record/history.ts';
import { readApplySetParent } from '../../engine/record/parent.ts';
import type { SyncContext } from '../context.ts';
import type { RenderedSource } from './watcher.ts';
/** A revision from the history. It cannot tell an orphan from what a newer source declares, so it spares both. */
export async function storedSource(
  { client, app, options: { component: allowed } }: SyncContext,
  choose: (history: readonly StoredRevision[]) => StoredRevision | undefined,
  prunesOnly: ReadonlySet<string> = new Set(),
): Promise<RenderedSource | undefined> {
  const revision = choose((await readApplySetParent(client, app))?.history ?? []);
  if (!revision) return undefined;
  const { description, readiness, only } = revision;
  const components = only?.filter((name) => allowed?.includes(name) ?? true) ?? allowed;
  if (components?.length === 0) return undefined;
  const objects = await objectsOf(client, app, revision);
  return {
    objects: objects.filter((object) => !components || isSelected(object, components)),
    commit: /^commit ([0-9a-f]+)/.exec(description ?? '')?.[1],
    readiness,
    selection: components && { components, declaredElsewhere: async () => [] },
    stored: { description, prunesOnly },
  };
}

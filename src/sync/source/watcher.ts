import type { Problem } from '../../base/errors.ts';

import { isSelected, type ComponentSelection } from '../../engine/plan/selection.ts';
import { objectsOf, type StoredRevision } from '../../engine/record/history.ts';
import { readApplySetParent } from '../../engine/record/parent.ts';

import type { ReadinessRule } from '../../objects/readiness/rules.ts';
import type { SyncContext } from '../context.ts';

/** One state of what is declared, held in memory so that it can be enforced whatever becomes of its files. */
export interface RenderedSource {
  readonly objects: readonly object[];
  readonly commit?: string | undefined;
  readonly readiness?: readonly ReadinessRule[] | undefined;
  readonly selection?: ComponentSelection | undefined;
  /** For one from the app's history: its description, and the keys of the only objects that it may prune. */
  readonly stored?: { readonly description: string | undefined; readonly prunesOnly: ReadonlySet<string> };
}

/** Where a feed sends what it finds. */
export interface SourceHandler<Loaded = RenderedSource> {
  onSource(source: Loaded): void;
  onError(problems: readonly Problem[], commit?: string): void;
}

/** Runs until its signal is aborted. */
export type SourceWatcher<Loaded = RenderedSource> = (
  handler: SourceHandler<Loaded>,
  signal: AbortSignal,
) => Promise<void>;

export function descriptionOf({ commit, selection, stored }: RenderedSource): string | undefined {
  const parts = [commit && `commit ${commit}`, selection && `only ${selection.components.join(', ')}`];
  return stored ? stored.description : parts.filter(Boolean).join(', ') || undefined;
}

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

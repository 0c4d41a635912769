import type { Problem } from '../../base/errors.ts';
import type { ComponentSelection } from '../../engine/plan/selection.ts';
import type { ReadinessRule } from '../../objects/readiness/rules.ts';

/** One rendering of the source. It is held in memory, so it can be enforced whatever becomes of the files. */
export interface RenderedSource {
  readonly objects: readonly object[];
  readonly commit?: string | undefined;
  readonly readiness?: readonly ReadinessRule[] | undefined;
  readonly selection?: ComponentSelection | undefined;
  /** Set for a revision from the history: its description, and the keys of the only objects that it may prune. */
  readonly stored?: { readonly description: string | undefined; readonly prunesOnly: ReadonlySet<string> };
}

/** Hears of each new rendering of the source, and of each failure to fetch or render it. */
export interface SourceHandler<Loaded = RenderedSource> {
  onSource(source: Loaded): void;
  onError(problems: readonly Problem[], commit?: string): void;
}

/** Renders the source at once, and again after each change, until the signal is aborted. */
export type SourceWatcher<Loaded = RenderedSource> = (
  handler: SourceHandler<Loaded>,
  signal: AbortSignal,
) => Promise<void>;

export function descriptionOf({ commit, selection, stored }: RenderedSource): string | undefined {
  const parts = [commit && `commit ${commit}`, selection && `only ${selection.components.join(', ')}`];
  return stored ? stored.description : parts.filter(Boolean).join(', ') || undefined;
}

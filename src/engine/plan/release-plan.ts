// What a run does about hooks and charts, besides writing members.

import type { ChartRender } from '../../objects/chart-render.ts';
import { equal, mapValues } from '../../objects/data/values.ts';
import { COMPONENT_ANNOTATION } from '../../objects/well-known.ts';
import { isDeletion, plannedHook, type Hook, type HookGroup, type PlannedHook } from '../model/hook.ts';
import type { Removal } from '../model/steps.ts';
import type { ApplySetParent } from '../record/parent.ts';
import { componentOfRender, NO_RELEASES, type ReleaseIndex } from '../record/release-index.ts';

export interface ReleasePlan {
  /** Every hook that the source declares. */
  readonly hooks: readonly Hook[];
  /** The groups of each component that has changed, and whose change has not finished. */
  readonly groups: readonly HookGroup[];
  readonly renders: readonly ChartRender[];
  /** What the parent is to say before the first write. */
  readonly index: ReleaseIndex;
  /** The content of each attachment that the index names and that is not stored yet, by ID. */
  readonly attachments: ReadonlyMap<string, unknown>;
  /** The components that the run covers. Their records are settled when it succeeds. */
  readonly covered: ReadonlySet<string>;
  /** Those of them that leave the app. */
  readonly leaving: ReadonlySet<string>;
}

export const NO_RELEASE_PLAN: ReleasePlan = {
  hooks: [],
  groups: [],
  renders: [],
  index: NO_RELEASES,
  attachments: new Map(),
  covered: new Set(),
  leaving: new Set(),
};

/** The index once the changes of these components have succeeded. */
export function settledIndex(
  index: ReleaseIndex,
  { covered, leaving }: ReleasePlan,
  isOver: (component: string) => boolean,
): ReleaseIndex {
  const settle = <Entry>(
    entries: Readonly<Record<string, Entry>>,
    componentOf: (key: string) => string,
    outcome: Partial<Entry>,
  ): Record<string, Entry> =>
    Object.fromEntries(
      Object.entries(entries).flatMap(([key, entry]) => {
        const component = componentOf(key);
        if (!covered.has(component) || !isOver(component)) return [[key, entry]];
        return leaving.has(component) ? [] : [[key, { ...entry, ...outcome }]];
      }),
    );
  return {
    components: settle(index.components, (name) => name, { stage: 'installed', isFinished: true, done: [] }),
    renders: settle(index.renders, componentOfRender, { isInstalled: true, isNew: false, isAdopting: false }),
  };
}

/** The index once these components have all their members, whatever becomes of the run. Their next change is an upgrade. */
export function writtenIndex({ components, renders }: ReleaseIndex, written: ReadonlySet<string>): ReleaseIndex {
  return {
    components: mapValues(components, (one, name) =>
      written.has(name) && one.stage === 'new' ? { ...one, stage: 'written' as const } : one,
    ),
    renders: mapValues(renders, (one, key) =>
      written.has(componentOfRender(key)) ? { ...one, isInstalled: true } : one,
    ),
  };
}

/** Whether the parent already says what it would after the run. */
export function isSettledIn(parent: ApplySetParent | undefined, plan: ReleasePlan): boolean {
  return equal(
    settledIndex(plan.index, plan, () => true),
    parent?.releases ?? NO_RELEASES,
  );
}

/** A component whose prune is held back is not leaving yet, so its delete hooks must not run. */
export function sparingComponents(plan: ReleasePlan, spared: readonly Removal[], stored = NO_RELEASES): ReleasePlan {
  const names = spared.map(({ metadata }) => metadata.annotations?.[COMPONENT_ANNOTATION] ?? '');
  const staying = new Set(names.filter((name) => plan.leaving.has(name)));
  if (staying.size === 0) return plan;
  const without = (all: ReadonlySet<string>): Set<string> => new Set([...all].filter((name) => !staying.has(name)));
  const components = mapValues(
    plan.index.components,
    (next, name) => (staying.has(name) && stored.components[name]) || next,
  );
  return {
    ...plan,
    groups: plan.groups.filter(({ component }) => !staying.has(component)),
    index: { ...plan.index, components },
    covered: without(plan.covered),
    leaving: without(plan.leaving),
  };
}

/** In the order of their components. Those for a failure are listed only if there is something that could fail. */
export function plannedHooks({ groups }: ReleasePlan, writes: boolean): PlannedHook[] {
  const depth = (group: HookGroup): number =>
    (group.hooks[0]?.desired.componentNeeds?.split(',').length ?? 0) * (isDeletion(group) ? -1 : 1);
  const due = groups
    .toSorted((a, b) => depth(a) - depth(b))
    .flatMap((group) => group.due.map(({ desired }) => plannedHook(group, desired.ref)));
  return writes || due.some(({ event }) => event !== 'on-failure') ? due : [];
}

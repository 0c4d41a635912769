// Decides which chart renders a run stores, and marks the values that a chart has generated. Pure.

import { listSome } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { ChartRender } from '../../objects/chart-render.ts';
import { formatPath } from '../../objects/data/path.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import type { HookGroup } from '../model/hook.ts';
import type { Step } from '../model/steps.ts';
import { componentOfRender, stateOfRender, type Attachment, type RenderEntry } from '../record/release-index.ts';

type Entries = Readonly<Record<string, RenderEntry>>;

export interface RendersRequest {
  readonly stored: Entries;
  readonly renders: readonly ChartRender[];
  /** For a rollback: the renders of the revision that it returns to. */
  readonly restored: Readonly<Record<string, Attachment>> | undefined;
  /** Whether the run decides about this component's charts. The others' entries stay. */
  readonly isDeclared: (component: string) => boolean;
  /** The keys of the renders that take a Helm release over. */
  readonly adopting: ReadonlySet<string>;
}

export function planRenders({ stored, renders, restored = {}, isDeclared, adopting }: RendersRequest): {
  entries: Entries;
  problems: Problem[];
} {
  const entries = new Map(Object.entries(stored).filter(([key]) => !isDeclared(componentOfRender(key))));
  const successor = (key: string, next: Pick<RenderEntry, 'id' | 'pieces' | 'revision' | 'isNew'>): RenderEntry => {
    const { isInstalled = false, isAdopting = false } = stored[key] ?? {};
    return { ...next, isInstalled, isAdopting };
  };
  for (const [key, { id, pieces }] of Object.entries(restored).filter(([one]) => isDeclared(componentOfRender(one)))) {
    const revision = (stored[key]?.revision ?? 0) + 1;
    entries.set(key, stored[key]?.id === id ? stored[key] : successor(key, { id, pieces, revision, isNew: false }));
  }
  const problems: Problem[] = [];
  for (const render of renders) {
    const { key, id, basis, release, record } = render;
    const current = stored[key];
    if (current?.id !== id && basis !== stateOfRender(current) && render.dependsOnBasis) {
      const message = `another run has changed the release ${release} since its chart was rendered`;
      problems.push({ code: 'StaleRender', message, hint: 'run the command again to render the chart again' });
    }
    const revision = Math.max(record.revision, current?.revision ?? 0);
    const entry = current?.id === id ? current : successor(key, { id, pieces: 0, revision, isNew: true });
    const isInstalled = entry.isInstalled || record.isUpgrade;
    entries.set(key, { ...entry, isInstalled, isAdopting: adopting.has(key) });
  }
  return { entries: Object.fromEntries(entries), problems };
}

/** Marks the fields of a change that its chart generates, and warns of those that get a new value. */
export function markGenerated(step: Step, stored: Entries, warn: (warning: Problem) => void): Step {
  const { generated = [] } = (step.fields?.length && step.desired.origin) || {};
  if (generated.length === 0 || !step.fields) return step;
  const paths = generated.map(formatPath);
  const isGenerated = (path: string): boolean =>
    paths.some((one) => [one, `${one}.`, `${one}[`].includes(path.slice(0, one.length + 1)));
  const fields = step.fields.map((field) => (isGenerated(field.path) ? { ...field, generated: true as const } : field));
  const rotated = fields.filter((field) => field.generated && field.type === 'change').map(({ path }) => path);
  for (const warning of rotationWarnings(step.desired, rotated, stored)) warn(warning);
  return { ...step, fields };
}

/** For the Secrets that are hooks, and that outlive their run. */
export function rotatingHookWarnings(groups: readonly HookGroup[], stored: Entries): Problem[] {
  return groups
    .flatMap(({ event, due }) => (event.endsWith('-upgrade') ? due : []))
    .filter(({ deletePolicies }) => !deletePolicies.includes('hook-succeeded'))
    .flatMap(({ desired }) => rotationWarnings(desired, desired.origin?.generated?.map(formatPath) ?? [], stored));
}

function rotationWarnings(desired: DesiredObject, paths: readonly string[], stored: Entries): Problem[] {
  const { key = '', id } = desired.origin?.render ?? {};
  // From the stored render, the change only repairs drift.
  if (paths.length === 0 || desired.kind !== 'Secret' || stored[key]?.id === id) return [];
  const message = `the chart generates ${listSome(paths)} again at each upgrade, so the old value is lost`;
  return [problemAt(desired, [], 'ValueRotates', message, "to keep the value, set it in the chart's values")];
}

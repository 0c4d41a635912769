// Brings trueup.lock into line with its project.

import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { allOrProblems, limiter } from '../../base/async.ts';
import { groupBy } from '../../base/collections.ts';
import { addressOf, type ChartRequest } from '../charts/address.ts';
import { sha256Of } from '../charts/cache.ts';
import { remoteDependencies, type RemoteDependency } from '../charts/dependencies.ts';
import { obtainChart } from '../charts/fetch.ts';
import { readLock, requestKey, writeLock, type LockedChart } from '../charts/lock-file.ts';
import { newestIn } from '../charts/versions.ts';
import type { ProgramContext } from '../context.ts';
import { readBytes } from '../files.ts';
import { lockFileOf, sourceOf, type Project } from './read.ts';

export interface LockChange extends LockedChart {
  readonly action: 'added' | 'updated' | 'unchanged' | 'removed';
  /** The version that an update replaced. */
  readonly previous?: string;
}

const CONCURRENT_DOWNLOADS = 4;

/** Covers the disabled components too. A locked chart stays as it is, unless a component in `updating` uses it. */
export async function lockProject(
  project: Project,
  updating: readonly string[],
  context: ProgramContext,
): Promise<{ file: string; charts: LockChange[] }> {
  const file = lockFileOf(project);
  const before = (await readLock(file)) ?? [];
  const lists = Object.keys(project.components).map(async (component) =>
    (await chartsOf(project, component, context)).map((chart) => ({ ...chart, component })),
  );
  const wanted = groupBy((await allOrProblems(lists)).flat(), ({ request }) => requestKey(request));
  const inTurn = limiter(CONCURRENT_DOWNLOADS);
  const pins = [...wanted.values()].map(async (uses) => {
    const use = uses.find(({ archive }) => archive) ?? uses[0]!;
    const isUpdating = uses.some(({ component }) => updating.includes(component));
    return inTurn(() => pin(use, isUpdating ? undefined : stillFitting(use.request, before), context));
  });
  const after = await allOrProblems(pins);
  const changes = changesBetween(before, after, context);
  if (!existsSync(file) || changes.some(({ action }) => action !== 'unchanged')) await writeLock(file, after);
  return { file, charts: changes };
}

async function chartsOf(project: Project, component: string, context: ProgramContext): Promise<RemoteDependency[]> {
  const source = sourceOf(project, component);
  if (typeof source !== 'string') return [{ request: source }];
  const folder = basename(source) === 'Chart.yaml' ? dirname(source) : source;
  return existsSync(join(folder, 'Chart.yaml')) ? remoteDependencies(folder, context) : [];
}

/** A change of the range keeps the locked version if it can. */
function stillFitting(request: ChartRequest, charts: readonly LockedChart[]): LockedChart | undefined {
  const same = charts.filter((chart) => addressOf(chart) === addressOf(request));
  const own = same.filter(({ range }) => range === request.range);
  const candidates = own.length > 0 ? own : same;
  const versions = candidates.map(({ version }) => version);
  return candidates.find(({ version }) => version === newestIn(request.range, versions));
}

async function pin(
  { request, archive }: RemoteDependency,
  locked: LockedChart | undefined,
  context: ProgramContext,
): Promise<LockedChart> {
  const { repository, name, range } = request;
  // A copy in charts/ is what gets rendered, so a clone that lacks it must download the same.
  const { version, sha256 } =
    archive?.version && newestIn(range, [archive.version])
      ? { version: archive.version, sha256: sha256Of(await readBytes(archive.path)) }
      : await obtainChart(request, locked, context);
  return { repository, name, range, version, sha256 };
}

function changesBetween(
  before: readonly LockedChart[],
  after: readonly LockedChart[],
  { onWarning }: ProgramContext,
): LockChange[] {
  const gone = new Set(before.filter((old) => !after.some((chart) => requestKey(chart) === requestKey(old))));
  const changes = after.map((chart): LockChange => {
    const old =
      before.find((one) => requestKey(one) === requestKey(chart)) ??
      [...gone].find((one) => addressOf(one) === addressOf(chart));
    if (!old) return { action: 'added', ...chart };
    gone.delete(old);
    if (old.version === chart.version && old.sha256 !== chart.sha256) {
      const message = `version ${chart.version} has changed since it was locked, and the lock now records the new digest`;
      onWarning?.({ code: 'LockedChartChanged', file: addressOf(chart), message });
    }
    const isSame = old.range === chart.range && old.version === chart.version && old.sha256 === chart.sha256;
    return isSame ? { action: 'unchanged', ...chart } : { action: 'updated', ...chart, previous: old.version };
  });
  return [...changes, ...[...gone].map((chart): LockChange => ({ action: 'removed', ...chart }))];
}

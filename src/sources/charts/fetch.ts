// Finds the archive that a request stands for. A chart that is locked and cached needs no network, and loads no client.

import { getOrSet } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import type { ProgramContext, SourceContext } from '../context.ts';
import { addressOf, type ChartRequest } from './address.ts';
import { readCached } from './cache.ts';
import type { FetchedChart } from './download.ts';
import type { LockedChart } from './lock-file.ts';

export async function fetchChart(request: ChartRequest, context: SourceContext): Promise<FetchedChart> {
  // This holds for a cached chart too, so that what a source may use does not depend on what ran before.
  if (context.access?.connect) context.access.connect(new URL(addressOf(request)));
  else context.access?.run(addressOf(request), 'it is a chart from outside the checkout');
  // The clusters of a fleet must get one version, even if another is published meanwhile.
  const key = `chart ${JSON.stringify(request)}`;
  const [chart] = await getOrSet(context.reusable ?? new Map<string, Promise<object[]>>(), key, async () => [
    await obtainChart(request, await lockedVersionOf(request, context), context),
  ]);
  return chart as FetchedChart;
}

export async function obtainChart(
  request: ChartRequest,
  locked: LockedChart | undefined,
  context: ProgramContext,
): Promise<FetchedChart> {
  const cached = locked && readCached(locked.sha256, 'tgz', context);
  if (cached) return { ...cached, version: locked.version };
  return (await import('./download.ts')).downloadChart(request, locked, context);
}

/** What Helm would call the archive. The version comes from the repository, so it is kept from naming a folder. */
export function archiveName({ name }: ChartRequest, { version }: FetchedChart): string {
  return `${name}-${version.replace(/[^\w.+-]/g, '_')}.tgz`;
}

async function lockedVersionOf(request: ChartRequest, context: SourceContext): Promise<LockedChart | undefined> {
  const { lockFile: file, access, onWarning } = context;
  if (file === undefined) return undefined;
  access?.read(file);
  const { readLock, requestKey } = await import('./lock-file.ts');
  const [charts, hint] = [await readLock(file), 'run `trueup lock`, and commit trueup.lock'];
  if (!charts) {
    const message = 'is not pinned in trueup.lock, so a later run may get a different chart';
    onWarning?.({ code: 'UnlockedChart', file: addressOf(request), message, hint });
    return undefined;
  }
  const locked = charts.find((chart) => requestKey(chart) === requestKey(request));
  if (locked) return locked;
  const other = charts.find((chart) => addressOf(chart) === addressOf(request));
  const message = other
    ? `has ${addressOf(request)} for ${other.range}, but the project now asks for ${request.range}`
    : `does not have ${addressOf(request)}, which the project now asks for`;
  throw new TrueupError({ code: 'StaleLock', file, message, hint });
}

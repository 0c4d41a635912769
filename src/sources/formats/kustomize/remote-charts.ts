// Downloads a kustomization's charts in Helm's place, since Helm would follow an index or a redirect to any host.

import { join } from 'node:path';
import { allOrProblems } from '../../../base/async.ts';
import { attempt, TrueupError } from '../../../base/errors.ts';
import { addressOf, chartRequest } from '../../charts/address.ts';
import { archiveName, fetchChart } from '../../charts/fetch.ts';
import { isInside } from '../../confinement.ts';
import type { SourceContext } from '../../context.ts';
import { filesInArchive, unpackingBudget } from '../helm/archive.ts';
import { reportSchemas } from '../helm/schema.ts';
import type { RemoteChart } from './inputs.ts';

type Files = [path: string, bytes: Buffer][];

/** The charts' files, each at the path where Kustomize looks for it. */
export async function fetchCharts(charts: readonly RemoteChart[], context: SourceContext): Promise<Files> {
  return (await allOrProblems(charts.map((chart) => filesOf(chart, context)))).flat();
}

async function filesOf(
  { file, repository, name, version, folder }: RemoteChart,
  context: SourceContext,
): Promise<Files> {
  const request = chartRequest(repository, name, version, file);
  // A project's lock does not cover these.
  const chart = await fetchChart(request, { ...context, lockFile: undefined });
  const unpacked = attempt(() => filesInArchive(chart.bytes, unpackingBudget())) ?? [];
  const files = [...unpacked].map(([path, bytes]): Files[number] => [join(folder, path), bytes]);
  if (files.length === 0 || files.some(([path]) => path === folder || !isInside(path, folder)))
    throw new TrueupError({
      code: 'InvalidSource',
      file: addressOf(request),
      message: 'is not a packaged chart, or is damaged',
    });
  if (context.access) reportSchemas(folder, context.access, [[archiveName(request, chart), chart.bytes]]);
  return files;
}

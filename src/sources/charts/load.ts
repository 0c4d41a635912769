// Renders a chart from a repository, under the name of its archive, since its place in the cache differs by machine.

import { TrueupError, type Problem } from '../../base/errors.ts';
import type { SourceContext } from '../context.ts';
import { loadChart } from '../formats/helm/load.ts';
import { concatenated } from '../inputs.ts';
import { hidingParams } from '../secret-params.ts';
import { parseOciAddress, type ChartRequest } from './address.ts';
import { archiveName, fetchChart } from './fetch.ts';

export function loadOciChart(address: string, context: SourceContext): Promise<object[]> {
  return loadRemoteChart(parseOciAddress(address), context);
}

export async function loadRemoteChart(request: ChartRequest, context: SourceContext): Promise<object[]> {
  const chart = await fetchChart(request, context);
  const nameOf = (text: string): string => text.replaceAll(chart.path, archiveName(request, chart));
  const renamed = ({ file, message, ...rest }: Problem): Problem => ({
    ...rest,
    ...(file && { file: nameOf(file) }),
    message: nameOf(message),
  });
  const { access, onWarning } = context;
  const inCache: SourceContext = {
    ...context,
    nameOf,
    onWarning: (warning) => onWarning?.(renamed(warning)),
    // The archive is outside any checkout, and never changes.
    access: access && {
      read: (path, only) => (path === chart.path ? undefined : access.read(path, only)),
      run: (file, why) => access.run(file, why),
    },
  };
  try {
    return concatenated([await hidingParams(inCache, (scrubbing) => loadChart(chart.path, scrubbing))], nameOf);
  } catch (error) {
    throw error instanceof TrueupError ? new TrueupError(error.problems.map(renamed)) : error;
  }
}

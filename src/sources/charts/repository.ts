// What the two kinds of repository have in common.

import { listSome } from '../../base/collections.ts';
import { TrueupError } from '../../base/errors.ts';
import { addressOf, type ChartRequest } from './address.ts';
import { sha256Of } from './cache.ts';
import { newestFirst, newestIn } from './versions.ts';

/** One version of a chart, as its repository describes it. */
export interface PublishedChart {
  readonly version: string;
  /** Of the archive. An index may leave it out. */
  readonly sha256: string | undefined;
  readonly download: () => Promise<Buffer>;
}

/** Where one chart is published. Close it when done. */
export interface ChartRepository {
  find(): Promise<PublishedChart>;
  close(): void;
}

export function chooseVersion(request: ChartRequest, versions: readonly string[]): string {
  const version = newestIn(request.range, versions);
  if (version !== undefined) return version;
  const known = listSome(newestFirst(versions), 5);
  throw new TrueupError({
    code: 'ChartNotFound',
    file: addressOf(request),
    message: `has no version that fits ${request.range}`,
    ...(known && { hint: `it has ${known}` }),
  });
}

export async function downloadVerified(request: ChartRequest, chart: PublishedChart): Promise<Buffer> {
  const bytes = await chart.download();
  const [file, found] = [addressOf(request), sha256Of(bytes)];
  if (chart.sha256 && found !== chart.sha256)
    throw new TrueupError({
      code: 'ChartDigestMismatch',
      file,
      message: `version ${chart.version} has the SHA-256 ${found}, but its repository says ${chart.sha256}`,
      hint: "the download is not used; tell the chart's publisher",
    });
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) return bytes;
  throw new TrueupError({ code: 'ChartUnavailable', file, message: `version ${chart.version} is not a .tgz archive` });
}

// Brings a chart from its repository into the cache.

import { TrueupError } from '../../base/errors.ts';
import type { ProgramContext } from '../context.ts';
import { addressOf, type ChartRequest } from './address.ts';
import { readCached, sha256Of, writeCached, type CachedFile } from './cache.ts';
import { openIndexRepository } from './index-repository.ts';
import { Registry } from './registry.ts';
import { downloadVerified } from './repository.ts';

export interface FetchedChart extends CachedFile {
  readonly version: string;
}

/** With `locked`, only that version with those bytes will do. */
export async function downloadChart(
  wanted: ChartRequest,
  locked: { version: string; sha256: string } | undefined,
  context: ProgramContext,
): Promise<FetchedChart> {
  const request = { ...wanted, range: locked?.version ?? wanted.range };
  const repository = request.repository.startsWith('oci://')
    ? new Registry(request, context)
    : await openIndexRepository(request, context);
  try {
    const published = await repository.find();
    const { version, sha256 } = published;
    const cached = sha256 && !locked ? readCached(sha256, 'tgz', context) : undefined;
    if (cached) return { ...cached, version };
    const bytes = await downloadVerified(request, published);
    if (locked && sha256Of(bytes) !== locked.sha256)
      throw new TrueupError({
        code: 'LockedChartChanged',
        file: addressOf(request),
        message: `version ${version} has the SHA-256 ${sha256Of(bytes)}, but trueup.lock says ${locked.sha256}`,
        hint: 'it has been published again, or tampered with; if you trust the new archive, update the lock',
      });
    return { ...(await writeCached(bytes, 'tgz', context)), version };
  } finally {
    repository.close();
  }
}

// A repository of charts as a source. Each ref is a chart's name and a range of versions, as a JSON list.

import { link } from 'node:fs/promises';
import { join } from 'node:path';
import { inBackground } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { TrueupError } from '../../base/errors.ts';
import { loadChartClients, type ProgramContext } from '../../sources/index.ts';
import { ArchiveRemote, perRef, type ArchiveKind, type PublishedArchive } from './archives.ts';
import { loginInUrl } from './credentials.ts';
import type { FollowedRef, RemoteOptions, SourceRemote } from './remote.ts';

type Clients = Awaited<ReturnType<typeof loadChartClients>>;
type Connection = ReturnType<ArchiveKind['connect']>;

const INDEX_LIMITS = { bytes: 64 * 2 ** 20, bytesAtOnce: 2 * 2 ** 20 };
const ARCHIVE = 'chart.tgz';

export function chartServerOf(repository: string): URL {
  const url = URL.canParse(repository) ? new URL(repository) : undefined;
  if (url?.username || url?.password) throw loginInUrl();
  if (url?.host) return url;
  throw new TrueupError({ code: 'InvalidSource', message: "a chart's repository must be an https:// or oci:// URL" });
}

export async function openCharts(options: RemoteOptions): Promise<SourceRemote> {
  const clients = await loadChartClients();
  const { repository } = clients.chartRequest(options.url, 'source', undefined);
  return new ArchiveRemote(options, {
    connect: (context) => (repository.startsWith('oci://') ? inRegistry : inIndex)(clients, repository, context),
    async write(archive, folder) {
      await link(archive, join(folder, ARCHIVE));
      return { folder, chart: ARCHIVE, excluded: [] };
    },
    // A chart's version can be published again, with other files.
    isImmutable: false,
  });
}

function requestOf({ chartRequest }: Clients, repository: string, ref: FollowedRef) {
  const [name, range] = JSON.parse(ref.name) as [string, string];
  return chartRequest(repository, name, range);
}

function inRegistry(clients: Clients, repository: string, context: ProgramContext): Connection {
  const registryOf = perRef(context, (ref) => new clients.Registry(requestOf(clients, repository, ref), context));
  return () => async (ref) => {
    const chart = await registryOf(ref).find();
    return { ...chart, download: () => clients.downloadVerified(requestOf(clients, repository, ref), chart) };
  };
}

/** All charts share one download of the index, and none is needed while its ETag stays the same. */
function inIndex(clients: Clients, url: string, context: ProgramContext): Connection {
  const repository = new clients.IndexRepository(url, url, context.access?.loginFor?.(new URL(url)) ?? {}, context);
  onAbort(context.signal, () => repository.close());
  const found = new WeakMap<FollowedRef, { etag: string | undefined; archive: PublishedArchive }>();
  return (refs) => {
    const [etag, ...others] = new Set(refs.map((ref) => found.get(ref)?.etag));
    const loading = inBackground(repository.index(INDEX_LIMITS, others.length === 0 ? etag : undefined));
    return async (ref) => {
      const [request, index] = [requestOf(clients, url, ref), await loading];
      if (index) {
        const chart = await repository.find(request, index);
        const archive = { ...chart, download: () => clients.downloadVerified(request, chart) };
        found.set(ref, { etag: index.etag, archive });
      }
      return found.get(ref)?.archive as PublishedArchive;
    };
  };
}

// Archives of files in an OCI registry, such as `flux push artifact` makes.

import { TrueupError } from '../../base/errors.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { listAt, own, stringAt } from '../../objects/data/values.ts';
import { loadChartClients } from '../../sources/index.ts';
import { ArchiveRemote, perRef, type PublishedArchive } from './archives.ts';
import { loginInUrl } from './credentials.ts';
import type { RemoteOptions, SourceRemote } from './remote.ts';

type Clients = Awaited<ReturnType<typeof loadChartClients>>;
type Client = InstanceType<Clients['RegistryClient']>;

const ADDRESS = /^oci:\/\/([\w.-]+|\[[\da-f:]+\])(:\d+)?(\/[a-z\d][\w.-]*)+$/;
const TAG_OR_DIGEST = /^(\w[\w.-]{0,127}|sha256:[\da-f]{64})$/;
/** As in `main@sha1:HASH`, or in `main/HASH` from before Flux 2.0. */
const REVISION = /(?:^|sha1:|sha256:|\/)([\da-f]{40}|[\da-f]{64})$/;

export function registryOf(url: string): URL {
  if (/^oci:\/\/[^/]*@/.test(url)) throw loginInUrl();
  if (ADDRESS.test(url) && URL.canParse(url)) return new URL(url);
  const message = "an archive's URL must be oci://HOST/REPOSITORY";
  throw new TrueupError({ code: 'InvalidSource', message, hint: 'a tag or a digest goes in ref' });
}

export async function openArtifacts(options: RemoteOptions): Promise<SourceRemote> {
  const [clients, { unpack }] = await Promise.all([loadChartClients(), import('./unpack.ts')]);
  const { url, limits, signal } = options;
  return new ArchiveRemote(options, {
    connect(context) {
      const clientOf = perRef(context, () => new clients.RegistryClient(url, context));
      return () => (ref) => findArtifact(clients, clientOf(ref), url, ref.name);
    },
    async write(archive, folder) {
      await unpack(archive, folder, { name: url, limits, signal });
      return { folder, excluded: [] };
    },
    isImmutable: true,
    failureCode: 'FetchFailed',
  });
}

async function findArtifact(
  { newestIn, sha256Of }: Clients,
  client: Client,
  url: string,
  ref: string,
): Promise<PublishedArchive> {
  const failure = (why: string): TrueupError =>
    new TrueupError({ code: 'FetchFailed', message: `cannot fetch ${url} (${ref}): ${why}` });
  const reference = TAG_OR_DIGEST.test(ref) ? ref : newestIn(ref, await client.versions())?.replaceAll('+', '_');
  if (!reference || !TAG_OR_DIGEST.test(reference)) throw failure('it has no tag in that range');
  const bytes = await client.manifest(reference);
  const manifest = tryParseJson(String(bytes));
  const [, sha256] = /^sha256:([\da-f]{64})$/.exec(stringAt(listAt(manifest, 'layers')[0], 'digest') ?? '') ?? [];
  if (!sha256) throw failure('its manifest has no layer');
  const revision = own(own(manifest, 'annotations'), 'org.opencontainers.image.revision');
  const id = typeof revision === 'string' ? REVISION.exec(revision)?.[1] : undefined;
  return {
    version: `sha256:${sha256Of(bytes)}`,
    sha256,
    commit: id ? { id } : undefined,
    async download() {
      const layer = await client.blob(sha256);
      if (sha256Of(layer) === sha256) return layer;
      throw failure(`the registry sent a layer that does not have the digest sha256:${sha256}`);
    },
  };
}

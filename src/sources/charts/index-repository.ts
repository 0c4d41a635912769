// A repository that is a folder on a web server, with an index.yaml.

import { attempt, TrueupError } from '../../base/errors.ts';
import { nearest } from '../../base/nearest.ts';
import { listAt, own, stringAt } from '../../objects/data/values.ts';
import type { ProgramContext } from '../context.ts';
import { addressOf, parseOciAddress, type ChartRequest } from './address.ts';
import { Downloader, type Download, type DownloadRequest } from './downloader.ts';
import { IndexFile, type IndexLimits } from './index-file.ts';
import { repositoryLogin, type RepositoryLogin } from './logins.ts';
import { Registry } from './registry.ts';
import { chooseVersion, downloadVerified, type ChartRepository, type PublishedChart } from './repository.ts';

const LOGIN_HINT = 'store a login for this URL with `helm repo add`';

export async function openIndexRepository(request: ChartRequest, context: ProgramContext): Promise<ChartRepository> {
  const login = await repositoryLogin(request.repository, context);
  const repository = new IndexRepository(request.repository, addressOf(request), login, context);
  return { find: async () => repository.find(request, await repository.index()), close: () => repository.close() };
}

/** Close it when done. */
export class IndexRepository {
  readonly #base: URL;
  readonly #login: RepositoryLogin;
  readonly #context: ProgramContext;
  readonly #http: Downloader;

  /** `address` is for problems. */
  constructor(url: string, address: string, login: RepositoryLogin, context: ProgramContext) {
    this.#base = new URL(`${url}/`);
    this.#login = login;
    this.#context = context;
    this.#http = new Downloader(address, this.#base, login, context);
  }

  /** Undefined if the index still has this `etag`. */
  index(): Promise<IndexFile>;
  index(limits: IndexLimits, etag: string | undefined): Promise<IndexFile | undefined>;
  async index(limits?: IndexLimits, etag?: string): Promise<IndexFile | undefined> {
    const headers = { 'accept-encoding': 'gzip', ...(etag && { 'if-none-match': etag }) };
    const answer = await this.#get('index.yaml', { headers, mostBytes: limits?.bytes });
    if (etag && answer.status === 304) return undefined;
    return new IndexFile(this.#http.bodyOf(answer, LOGIN_HINT), answer.headers.etag, limits);
  }

  async find(request: ChartRequest, index: IndexFile): Promise<PublishedChart> {
    const [http, charts] = [this.#http, await index.chartsFor(request.name)];
    if (!charts) throw http.failure(`${this.#base.href}index.yaml is not the index of a chart repository`);
    const entries = own(charts, request.name);
    if (!Array.isArray(entries)) {
      const guess = nearest(request.name, Object.keys(charts));
      const problem = { code: 'ChartNotFound', file: request.repository, message: `has no chart ${request.name}` };
      throw new TrueupError(guess ? { ...problem, hint: `did you mean ${guess}?` } : problem);
    }
    const versions = entries.map((entry) => String(own(entry, 'version')));
    const version = chooseVersion(request, versions);
    const entry: unknown = entries[versions.indexOf(version)];
    const [link] = listAt(entry, 'urls');
    if (typeof link !== 'string') throw http.failure(`the index has no URL for ${version}`);
    const sha256 = /^(?:sha256:)?([\da-f]{64})$/.exec(stringAt(entry, 'digest')?.toLowerCase() ?? '')?.[1];
    // For a chart in a registry, some indexes give the digest of the manifest. The registry gives the archive's.
    if (link.startsWith('oci://'))
      return { version, sha256: undefined, download: () => fromRegistry(link, this.#context) };
    return { version, sha256, download: async () => http.bodyOf(await this.#get(link), LOGIN_HINT) };
  }

  close(): void {
    this.#http.close();
  }

  #get(link: string, request: DownloadRequest = {}): Promise<Download> {
    const [base, { isForAllHosts, authorization }] = [this.#base, this.#login];
    const isOwn = isForAllHosts || attempt(() => new URL(link, base).origin) === base.origin;
    return this.#http.get(link, base, { ...request, authorization: isOwn ? authorization : undefined });
  }
}

/** Bitnami's index, for one, points into a registry. */
async function fromRegistry(address: string, context: ProgramContext): Promise<Buffer> {
  const request = parseOciAddress(address);
  const registry = new Registry(request, context);
  try {
    return await downloadVerified(request, await registry.find());
  } finally {
    registry.close();
  }
}

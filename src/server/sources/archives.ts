// What the sources that are downloaded share: each version is one archive, which is kept on the disk while it is in use.

import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { childController, limiter } from '../../base/async.ts';
import { describeDuration, onAbort } from '../../base/clock.ts';
import { problemsOf, TrueupError } from '../../base/errors.ts';
import { certificatesIn } from '../../kube/transport/tls/roots.ts';
import type { Commit } from '../../objects/commit.ts';
import { loadChartClients, type ProgramContext } from '../../sources/index.ts';
import { LOGIN_HINT } from './credentials.ts';
import type { FetchedVersion, FollowedRef, RemoteOptions, SourceRemote } from './remote.ts';
import type { SourceTree } from './types.ts';

export interface PublishedArchive {
  readonly version: string;
  /** Undefined if the repository does not say. */
  readonly sha256: string | undefined;
  readonly commit?: Commit | undefined;
  /** Checks the digest. */
  download(): Promise<Buffer>;
}

/** Says what a ref stands for. Within one fetch, it may share work between the refs. */
export type ArchiveFinder = (ref: FollowedRef) => Promise<PublishedArchive>;

export interface ArchiveKind {
  /** Its connections and tokens serve every fetch until the context's signal is aborted. */
  connect(context: ProgramContext): (refs: readonly FollowedRef[]) => ArchiveFinder;
  /** Fills an empty folder. */
  write(archive: string, folder: string): Promise<SourceTree>;
  /** Whether a version always has the same files. */
  readonly isImmutable: boolean;
  /** The code of every failure to download, if not the clients' own. */
  readonly failureCode?: string;
}

/** Gives each ref a client of its own, which is closed when the ref or the connection ends. */
export function perRef<Client extends { close(): void }>(
  { signal }: ProgramContext,
  create: (ref: FollowedRef) => Client,
): (ref: FollowedRef) => Client {
  const clients = new WeakMap<FollowedRef, Client>();
  const open = (ref: FollowedRef): Client => {
    const client = create(ref);
    clients.set(ref, client);
    onAbort(childController(signal, ref.signal).signal, () => client.close());
    return client;
  };
  return (ref) => clients.get(ref) ?? open(ref);
}

const GONE = { recursive: true, force: true };

export class ArchiveRemote implements SourceRemote {
  readonly #options: RemoteOptions;
  readonly #kind: ArchiveKind;
  readonly #archives: string;
  readonly #versions = new WeakMap<FollowedRef, FetchedVersion>();
  #connection: { readonly closing: AbortController; readonly begin: ReturnType<ArchiveKind['connect']> } | undefined;
  /** The archives that nobody used at the last tidying. Somebody may have been just about to. */
  #unused = new Set<string>();
  #downloads = 0;

  constructor(options: RemoteOptions, kind: ArchiveKind) {
    this.#options = options;
    this.#kind = kind;
    this.#archives = join(options.folder, 'archives');
  }

  async fetch(refs: readonly FollowedRef[]): Promise<Map<FollowedRef, FetchedVersion | Error>> {
    const { closing, begin } = (this.#connection ??= this.#connect());
    const { timeout } = this.#options.limits;
    const message = `the download did not finish in ${describeDuration(timeout)}`;
    const deadline = setTimeout(() => closing.abort(new TrueupError({ code: 'Timeout', message })), timeout);
    const [find, limit] = [begin(refs), limiter(4)];
    const outcomeOf = (ref: FollowedRef): Promise<FetchedVersion | Error> =>
      limit(async () => this.#obtain(ref, await find(ref))).catch((error: unknown) => this.#inOwnTerms(error));
    const outcomes = await Promise.all(refs.map(async (ref) => [ref, await outcomeOf(ref)] as const));
    clearTimeout(deadline);
    if (closing.signal.aborted || outcomes.every(([, outcome]) => outcome instanceof Error)) {
      closing.abort();
      this.#connection = undefined;
    }
    return new Map(outcomes);
  }

  async tidy(): Promise<void> {
    const files = await readdir(this.#archives).catch(() => []);
    const inUse = new Set(files.length > 0 ? this.#options.inUse() : []);
    const unused = files.filter((file) => !inUse.has(file));
    for (const file of unused) if (this.#unused.has(file)) await rm(join(this.#archives, file), GONE);
    this.#unused = new Set(unused);
  }

  #connect() {
    const { url, variables, systemTls, credentials, checkUrl, signal } = this.#options;
    const closing = childController(signal);
    const { authorization, ca } = credentials;
    const login = { authorization, roots: ca === undefined ? undefined : certificatesIn(ca) };
    const context: ProgramContext = {
      // The clients look up a digest in their cache, so it must not be one that another login has filled.
      env: { ...variables, XDG_CACHE_HOME: join(this.#archives, 'cache') },
      signal: closing.signal,
      systemTls,
      access: {
        read: () => {},
        run: () => {},
        connect: checkUrl,
        loginFor: ({ host }) => (host === new URL(url).host ? login : {}),
      },
    };
    return { closing, begin: this.#kind.connect(context) };
  }

  async #obtain(ref: FollowedRef, published: PublishedArchive): Promise<FetchedVersion> {
    const { version, sha256, commit } = published;
    const known = this.#versions.get(ref);
    if (known?.version === version && known.content === (sha256 ?? known.content)) return known;
    const bytes = await published.download();
    const content = sha256 ?? (await loadChartClients()).sha256Of(bytes);
    const [archive, partial] = [join(this.#archives, content), join(this.#archives, `download-${this.#downloads++}`)];
    await mkdir(this.#archives, { recursive: true });
    // Another ref may have the same archive, and be reading it.
    await writeFile(partial, bytes);
    await rename(partial, archive);
    const fetched: FetchedVersion = {
      version,
      commit,
      content,
      touches: async (other) => other !== version || !this.#kind.isImmutable,
      write: async (place) => {
        const folder = join(place.folder, 'checkout');
        await rm(folder, GONE);
        await mkdir(folder, { recursive: true });
        return this.#kind.write(archive, folder);
      },
    };
    this.#versions.set(ref, fetched);
    return fetched;
  }

  /** The clients' hints are for somebody who has Helm at hand. */
  #inOwnTerms(error: unknown): TrueupError {
    return new TrueupError(
      problemsOf(error).map(({ hint = '', ...problem }) => {
        const own = hint.includes('SSL_CERT_FILE') ? "put its CA certificate in the Secret's ca.crt" : LOGIN_HINT;
        const isOfChart = problem.code.startsWith('Chart');
        const code = isOfChart ? (this.#kind.failureCode ?? problem.code) : problem.code;
        return { ...problem, code, ...(hint && { hint: hint.includes('`helm ') ? own : hint }) };
      }),
    );
  }
}

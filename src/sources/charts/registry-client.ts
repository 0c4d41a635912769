// One repository of an OCI registry: its tags, its manifests and their layers.

import { TrueupError } from '../../base/errors.ts';
import { hostOf, isLoopback } from '../../kube/transport/proxy.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { listAt, stringAt } from '../../objects/data/values.ts';
import type { ProgramContext } from '../context.ts';
import { sha256Of } from './cache.ts';
import { Downloader, type Download, type DownloadRequest } from './downloader.ts';
import { DOCKER_HUB, registryLogin, type RegistryLogin, type RepositoryLogin } from './logins.ts';

const ACCEPT = 'application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, */*';
const [MOST_PAGES, MOST_TAGS] = [1000, 100_000];
/** For a manifest, a page of tags or a token. */
const MOST_JSON = 4 * 1024 * 1024;

/** Close it when done. */
export class RegistryClient {
  readonly #address: string;
  readonly #context: ProgramContext;
  /** Undefined if the stored ones apply. */
  readonly #login: RepositoryLogin | undefined;
  readonly #http: Downloader;
  readonly #base: URL;
  /** The name in the registry, such as `charts/redis`. */
  readonly #path: string;
  #isProbed = false;
  #authorization: string | undefined;
  #lastManifest: { readonly digest: string; readonly bytes: Buffer } | undefined;

  /** `address` is `oci://HOST/PATH`. */
  constructor(address: string, context: ProgramContext) {
    const url = new URL(address);
    this.#address = address;
    this.#context = context;
    this.#login = context.access?.loginFor?.(url);
    this.#path = url.pathname.slice(1);
    this.#base = new URL(`https://${url.host === 'docker.io' ? DOCKER_HUB : url.host}/v2/${this.#path}/`);
    this.#http = new Downloader(address, this.#base, this.#login ?? {}, context);
  }

  /** `reference` is a tag or a digest. */
  async manifest(reference: string): Promise<Buffer> {
    const [link, last] = [`manifests/${reference}`, this.#lastManifest];
    // Registries that ration downloads do not count a HEAD.
    const head = last && (await this.#get(link, { headersOnly: true }));
    const isSame = head?.status === 200 && head.headers['docker-content-digest'] === last?.digest;
    const bytes = last && isSame ? last.bytes : this.#bodyOf(await this.#get(link));
    const digest = `sha256:${sha256Of(bytes)}`;
    if (reference.startsWith('sha256:') && reference !== digest) {
      const message = `the registry sent a manifest that does not have the digest ${reference}`;
      throw new TrueupError({ code: 'ChartDigestMismatch', file: this.#address, message });
    }
    this.#lastManifest = { digest, bytes };
    return bytes;
  }

  /** The caller checks the digest. */
  async blob(sha256: string): Promise<Buffer> {
    return this.#bodyOf(await this.#get(`blobs/sha256:${sha256}`, { mostBytes: undefined }));
  }

  /** The tags, with `+` for `_`, which stands for it in a version. */
  async versions(): Promise<string[]> {
    const pages: unknown[][] = [];
    for (let [link, count]: [string | undefined, number] = ['tags/list', 0]; link;) {
      if (pages.length === MOST_PAGES) throw this.#http.failure('its list of tags does not end');
      const answer = await this.#get(link);
      const page = listAt(tryParseJson(String(this.#bodyOf(answer))), 'tags');
      if ((count += page.length) > MOST_TAGS)
        throw this.#http.failure(`it has more than the limit of ${MOST_TAGS} tags`);
      pages.push(page.filter((tag) => typeof tag === 'string' && tag.length <= 128));
      const next = /<[^>?]*(\?[^>]*)>\s*;\s*rel="?next/.exec(String(answer.headers.link))?.[1];
      link = next && `tags/list${next}`;
    }
    return pages.flat().map((tag) => String(tag).replaceAll('_', '+'));
  }

  close(): void {
    this.#http.close();
  }

  /** Logs in when the registry asks for it. */
  async #get(link: string, request: DownloadRequest = {}): Promise<Download> {
    const [base, http] = [this.#base, this.#http];
    if (!this.#isProbed && isLoopback(hostOf(base)) && (await http.lacksTls(new URL('/v2/', base))))
      base.protocol = 'http:';
    this.#isProbed = true;
    const send = (): Promise<Download> =>
      http.get(link, base, {
        headers: { accept: ACCEPT },
        authorization: this.#authorization,
        mostBytes: MOST_JSON,
        ...request,
      });
    const answer = await send();
    // A host that the request was redirected to has no claim to the registry's login.
    if (answer.status !== 401 || answer.url.origin !== base.origin) return answer;
    this.#authorization = await this.#authorize(answer.headers['www-authenticate'] ?? '');
    return this.#authorization ? send() : answer;
  }

  async #authorize(challenge: string): Promise<string | undefined> {
    const { authorization, refreshToken }: RegistryLogin =
      this.#login ?? (await registryLogin(this.#base.host, this.#context));
    const field = (name: string): string | undefined =>
      new RegExp(`\\b${name}=(?:"([^"]*)"|([^\\s,]+))`, 'i').exec(challenge)?.slice(1).join('');
    const [realm, service] = [field('realm'), field('service')];
    if (!/^bearer\b/i.test(challenge) || !realm || authorization?.startsWith('Bearer ')) return authorization;

    const wanted = { ...(service && { service }), scope: `repository:${this.#path}:pull` };
    const grant = refreshToken && { grant_type: 'refresh_token', refresh_token: refreshToken, client_id: 'trueup' };
    const query = `${realm.includes('?') ? '&' : '?'}${new URLSearchParams(wanted).toString()}`;
    const answer = await (grant
      ? this.#http.get(realm, this.#base, { form: new URLSearchParams({ ...wanted, ...grant }), mostBytes: MOST_JSON })
      : this.#http.get(realm + query, this.#base, { authorization, mostBytes: MOST_JSON }));
    const issued = tryParseJson(String(this.#bodyOf(answer)));
    const token = stringAt(issued, 'token') || stringAt(issued, 'access_token');
    if (!token) throw this.#http.failure(`${answer.url.origin} issued no token`);
    return `Bearer ${token}`;
  }

  #bodyOf(answer: Download): Buffer {
    const hint = `check the name, and log in with \`helm registry login ${this.#base.host}\` or \`docker login\``;
    return this.#http.bodyOf(answer, hint);
  }
}

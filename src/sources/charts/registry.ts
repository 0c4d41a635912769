// A chart in an OCI registry. Its tag is its version with `_` for `+`, and one layer of its manifest is the archive.

import { TrueupError } from '../../base/errors.ts';
import { hostOf, isLoopback } from '../../kube/transport/proxy.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { listAt, own, stringAt } from '../../objects/data/values.ts';
import type { ProgramContext } from '../context.ts';
import { addressOf, type ChartRequest } from './address.ts';
import { readCached, sha256Of, writeCached } from './cache.ts';
import { Downloader, type Download } from './downloader.ts';
import { DOCKER_HUB, registryLogin } from './logins.ts';
import { chooseVersion, type ChartRepository, type PublishedChart } from './repository.ts';

const MANIFEST = 'application/vnd.oci.image.manifest.v1+json';
/** The second is from before Helm 3.7. */
const CHART_LAYERS = ['application/vnd.cncf.helm.chart.content.v1.tar+gzip', 'application/tar+gzip'];
const MOST_PAGES = 1000;

export class Registry implements ChartRepository {
  readonly #request: ChartRequest;
  readonly #context: ProgramContext;
  readonly #http: Downloader;
  readonly #base: URL;
  /** The chart's name in the registry, such as `charts/redis`. */
  readonly #path: string;
  #isProbed = false;
  #authorization: string | undefined;

  constructor(request: ChartRequest, context: ProgramContext) {
    const { host, pathname } = new URL(addressOf(request));
    this.#request = request;
    this.#context = context;
    this.#path = pathname.slice(1);
    this.#base = new URL(`https://${host === 'docker.io' ? DOCKER_HUB : host}/v2/${this.#path}/`);
    this.#http = new Downloader(addressOf(request), this.#base, {}, context);
  }

  async find(): Promise<PublishedChart> {
    const { range, reference } = this.#request;
    if (reference?.startsWith('sha256:')) return this.#chartIn(await this.#manifestOf(reference.slice(7)));
    const tagged = (version: string): Promise<Download> => this.#get(`manifests/${version.replaceAll('+', '_')}`);
    const exact = reference ?? /^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.exec(range)?.[0];
    const answer = exact === undefined ? undefined : await tagged(exact);
    if (answer && (reference || answer.status !== 404)) return this.#chartIn(this.#bodyOf(answer), exact);
    const version = chooseVersion(this.#request, await this.#versions());
    return this.#chartIn(this.#bodyOf(await tagged(version)), version);
  }

  close(): void {
    this.#http.close();
  }

  /** What a digest names never changes, so it is asked for only once. */
  async #manifestOf(sha256: string): Promise<Buffer> {
    const cached = readCached(sha256, 'json', this.#context);
    if (cached) return cached.bytes;
    const bytes = this.#bodyOf(await this.#get(`manifests/sha256:${sha256}`));
    if (sha256Of(bytes) === sha256) return (await writeCached(bytes, 'json', this.#context)).bytes;
    const message = `the registry sent a manifest that does not have the digest sha256:${sha256}`;
    throw new TrueupError({ code: 'ChartDigestMismatch', file: addressOf(this.#request), message });
  }

  #chartIn(bytes: Buffer, version?: string): PublishedChart {
    const manifest = tryParseJson(String(bytes));
    const layer = listAt(manifest, 'layers').find((one) => CHART_LAYERS.includes(stringAt(one, 'mediaType') ?? ''));
    const [, sha256] = /^sha256:([\da-f]{64})$/.exec(stringAt(layer, 'digest') ?? '') ?? [];
    if (!sha256)
      throw new TrueupError({ code: 'ChartNotFound', file: addressOf(this.#request), message: 'is not a Helm chart' });
    const stated = own(own(manifest, 'annotations'), 'org.opencontainers.image.version');
    return {
      version: version ?? (typeof stated === 'string' ? stated : sha256.slice(0, 12)),
      sha256,
      download: async () => this.#bodyOf(await this.#get(`blobs/sha256:${sha256}`)),
    };
  }

  async #versions(): Promise<string[]> {
    const pages: unknown[][] = [];
    for (let link: string | undefined = 'tags/list'; link;) {
      if (pages.length === MOST_PAGES) throw this.#http.failure('its list of tags does not end');
      const answer = await this.#get(link);
      pages.push(listAt(tryParseJson(String(this.#bodyOf(answer))), 'tags'));
      const next = /<[^>?]*(\?[^>]*)>\s*;\s*rel="?next/.exec(String(answer.headers.link))?.[1];
      link = next && `tags/list${next}`;
    }
    return pages.flat().map((tag) => String(tag).replaceAll('_', '+'));
  }

  /** Logs in when the registry asks for it. */
  async #get(link: string): Promise<Download> {
    const [base, http] = [this.#base, this.#http];
    if (!this.#isProbed && isLoopback(hostOf(base)) && (await http.lacksTls(new URL('/v2/', base))))
      base.protocol = 'http:';
    this.#isProbed = true;
    const send = (): Promise<Download> =>
      http.get(link, base, { headers: { accept: `${MANIFEST}, */*` }, authorization: this.#authorization });
    const answer = await send();
    // A host that the request was redirected to has no claim to the registry's login.
    if (answer.status !== 401 || answer.url.origin !== base.origin) return answer;
    this.#authorization = await this.#authorize(answer.headers['www-authenticate'] ?? '');
    return this.#authorization ? send() : answer;
  }

  async #authorize(challenge: string): Promise<string | undefined> {
    const { authorization, refreshToken } = await registryLogin(this.#base.host, this.#context);
    const field = (name: string): string | undefined =>
      new RegExp(`\\b${name}=(?:"([^"]*)"|([^\\s,]+))`, 'i').exec(challenge)?.slice(1).join('');
    const [realm, service] = [field('realm'), field('service')];
    if (!/^bearer\b/i.test(challenge) || !realm || authorization?.startsWith('Bearer ')) return authorization;

    const wanted = { ...(service && { service }), scope: `repository:${this.#path}:pull` };
    const grant = refreshToken && { grant_type: 'refresh_token', refresh_token: refreshToken, client_id: 'trueup' };
    const query = `${realm.includes('?') ? '&' : '?'}${new URLSearchParams(wanted).toString()}`;
    const answer = await (grant
      ? this.#http.get(realm, this.#base, { form: new URLSearchParams({ ...wanted, ...grant }) })
      : this.#http.get(realm + query, this.#base, { authorization }));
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

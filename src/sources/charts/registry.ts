// A chart in an OCI registry. Its tag is its version with `_` for `+`, and one layer of its manifest is the archive.

import { problemsOf, TrueupError } from '../../base/errors.ts';
import { tryParseJson } from '../../objects/data/json.ts';
import { listAt, own, stringAt } from '../../objects/data/values.ts';
import type { ProgramContext } from '../context.ts';
import { addressOf, type ChartRequest } from './address.ts';
import { readCached, writeCached } from './cache.ts';
import { RegistryClient } from './registry-client.ts';
import { chooseVersion, type ChartRepository, type PublishedChart } from './repository.ts';

/** The second is from before Helm 3.7. */
const CHART_LAYERS = ['application/vnd.cncf.helm.chart.content.v1.tar+gzip', 'application/tar+gzip'];

export class Registry implements ChartRepository {
  readonly #request: ChartRequest;
  readonly #context: ProgramContext;
  readonly #client: RegistryClient;

  constructor(request: ChartRequest, context: ProgramContext) {
    this.#request = request;
    this.#context = context;
    this.#client = new RegistryClient(addressOf(request), context);
  }

  async find(): Promise<PublishedChart> {
    const { range, reference } = this.#request;
    if (reference?.startsWith('sha256:')) return this.#chartIn(await this.#manifestOf(reference.slice(7)));
    if (reference) return this.#tagged(reference);
    try {
      if (/^v?\d+\.\d+\.\d+([-+][\w.+-]+)?$/.test(range)) return await this.#tagged(range);
    } catch (error) {
      if (problemsOf(error)[0]?.code !== 'ChartNotFound') throw error;
    }
    return this.#tagged(chooseVersion(this.#request, await this.#client.versions()));
  }

  close(): void {
    this.#client.close();
  }

  async #tagged(version: string): Promise<PublishedChart> {
    return this.#chartIn(await this.#client.manifest(version.replaceAll('+', '_')), version);
  }

  /** What a digest names never changes, so it is asked for only once. */
  async #manifestOf(sha256: string): Promise<Buffer> {
    const cached = readCached(sha256, 'json', this.#context);
    return (cached ?? (await writeCached(await this.#client.manifest(`sha256:${sha256}`), 'json', this.#context)))
      .bytes;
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
      download: () => this.#client.blob(sha256),
    };
  }
}

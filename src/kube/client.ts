import type { Clock } from '../base/clock.ts';
import type { Timings } from '../base/timings.ts';
import type { JsonObject } from '../objects/data/values.ts';
import { joinApiVersion } from '../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { ApiError, hasStatus, tolerate } from './api-error.ts';
import { PODS, resourcePath, type Resource } from './resource.ts';
import type { ApiResponse, RequestPolicy, RestClient } from './rest-client.ts';

export type NamespacedName = Pick<ObjectMeta, 'namespace' | 'name'>;

export interface ReadOptions {
  /** Only `apiVersion`, `kind` and `metadata` come back. */
  readonly metadataOnly?: boolean | undefined;
}

export interface ListRequest extends ReadOptions {
  /** The default is every namespace. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** The most objects in one response, for a caller that knows how large the list is. `Infinity` turns paging off. */
  readonly pageSize?: number | undefined;
  /** Lets the server answer from its cache, which may be behind. */
  readonly mayBeStale?: boolean | undefined;
  /** Applied to each object as it arrives, so that a long list is never held in full. */
  readonly transform?: ((object: KubeObject) => KubeObject) | undefined;
}

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

interface ListPage {
  items: KubeObject[] | null;
  metadata: { continue?: string; resourceVersion: string };
}

/** The server scans the rest of the collection for each page, so pages are as large as is safe: some megabytes. */
const PAGE_SIZE = { whole: 500, metadata: 4000 };

const LOG_BYTES = 1024 * 1024;

export function acceptHeaderFor(kind: string, options: ReadOptions): string | undefined {
  return options.metadataOnly ? `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json` : undefined;
}

/** Sets `apiVersion` and `kind`, which list items lack, and which a metadata-only response gives as its own. */
export function withTypeMeta(resource: Resource, object: KubeObject): KubeObject {
  object.apiVersion = joinApiVersion(resource);
  object.kind = resource.kind;
  return object;
}

/** Reads from one API server. The verbs that write are on `Writer`. */
export class Client {
  readonly rest: RestClient;

  constructor(rest: RestClient) {
    this.rest = rest;
  }

  get clock(): Clock {
    return this.rest.clock;
  }

  get timings(): Timings {
    return this.rest.timings;
  }

  get server(): string {
    return this.rest.server;
  }

  get policy(): RequestPolicy {
    return this.rest.policy;
  }

  get signal(): AbortSignal | undefined {
    return this.rest.policy.signal;
  }

  sharesConnectionsWith(other: Client): boolean {
    return this.rest.sharesConnectionsWith(other.rest);
  }

  /** A client on the same connections. Signals, limits and write fences add up; other settings are replaced. */
  with(policy: RequestPolicy): Client {
    return new Client(this.rest.with(policy));
  }

  /** A client whose every write first waits for `fence`, as well as for any that this one has. */
  fencedBy(fence: NonNullable<RequestPolicy['beforeWrite']>): Client {
    return this.with({ beforeWrite: fence });
  }

  /** A client without this one's signal, for work that must outlive an abort, such as a closing write. */
  detached(): Client {
    return new Client(this.rest.replacing({ signal: undefined }));
  }

  /** A client without this one's limits, for requests that must not queue or that stay open, such as a watch. */
  unlimited(): Client {
    return new Client(this.rest.replacing({ limit: undefined }));
  }

  async get(
    resource: Resource,
    { namespace, name }: NamespacedName,
    options: ReadOptions = {},
  ): Promise<KubeObject | undefined> {
    const cached = this.policy.cache && (await this.policy.cache.get(resource, { namespace, name }));
    if (cached) return cached;
    const [path, accept] = [resourcePath(resource, namespace, name), acceptHeaderFor('PartialObjectMetadata', options)];
    const response = await this.rest.send<KubeObject>({ method: 'GET', path, accept }).catch(tolerate(404));
    return response && withTypeMeta(resource, response.body);
  }

  async list(resource: Resource, options: ListRequest = {}): Promise<{ items: KubeObject[]; resourceVersion: string }> {
    const { namespace, labelSelector, fieldSelector, transform = (object) => object } = options;
    const cached = this.policy.cache && (await this.policy.cache.list(resource, options));
    if (cached) return { items: cached.map(transform), resourceVersion: '' };
    const [path, accept] = [resourcePath(resource, namespace), acceptHeaderFor('PartialObjectMetadataList', options)];
    const finish = (item: unknown): KubeObject => transform(withTypeMeta(resource, item as KubeObject));
    // Parsing a page in one piece is faster, and is worse only if its objects may be large and are not kept as they are.
    const mapItem = options.transform && !options.metadataOnly ? finish : undefined;
    let items: KubeObject[] = [];
    const { pageSize = PAGE_SIZE[options.metadataOnly ? 'metadata' : 'whole'] } = options;
    let limit = Number.isFinite(pageSize) ? String(pageSize) : undefined;
    for (let next: string | undefined; ;) {
      try {
        const resourceVersion = options.mayBeStale && !next ? '0' : undefined;
        const query = { labelSelector, fieldSelector, limit, continue: next, resourceVersion };
        const { body }: ApiResponse<ListPage> = await this.rest.send({ method: 'GET', path, accept, query, mapItem });
        for (const item of body.items ?? []) items.push(mapItem ? item : finish(item));
        next = body.metadata.continue;
        if (!next) return { items, resourceVersion: body.metadata.resourceVersion };
      } catch (error) {
        if (!next || !hasStatus(error, 410)) throw error;
        // The continue token has expired. Start again without paging, which needs none.
        [items, next, limit] = [[], undefined, undefined];
      }
    }
  }

  /** The end of what one of a Pod's containers has printed. `previous` asks for its run before the last restart. */
  async log(
    { namespace, name }: NamespacedName,
    { container, previous, tailLines }: { container: string; previous: boolean; tailLines: number },
  ): Promise<string> {
    const query = {
      container,
      previous: String(previous),
      tailLines: String(tailLines),
      limitBytes: String(LOG_BYTES),
    };
    const path = `${resourcePath(PODS, namespace, name)}/log`;
    return (await this.rest.send<string>({ method: 'GET', path, query, accept: '*/*', isText: true })).body;
  }

  /** A document that describes the server: `/version`, `/api`, `/apis`, or the resources of one API version. */
  async describe(path: string): Promise<JsonObject> {
    const isFinal = (error: unknown): boolean => error instanceof ApiError && error.status !== 429;
    return (await this.rest.send<JsonObject>({ method: 'GET', path, isFinal })).body;
  }

  /** One watch request, which resolves when the server ends it. `listAndWatch` keeps a watch going. */
  watch(
    resource: Resource,
    options: ListRequest & { resourceVersion: string; seconds: number },
    onEvent: (event: WatchEvent) => void,
    onOpen?: () => void,
  ): Promise<void> {
    const { namespace, labelSelector, fieldSelector, resourceVersion, seconds, transform } = options;
    const query = {
      watch: 'true',
      allowWatchBookmarks: 'true',
      labelSelector,
      fieldSelector,
      resourceVersion,
      timeoutSeconds: String(seconds),
    };
    const [path, accept] = [resourcePath(resource, namespace), acceptHeaderFor('PartialObjectMetadata', options)];
    const onLine = (line: unknown): void => {
      const event = line as WatchEvent | { type: 'ERROR'; object: { code?: number } };
      if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object);
      const object = withTypeMeta(resource, event.object);
      onEvent({ type: event.type, object: transform && event.type !== 'BOOKMARK' ? transform(object) : object });
    };
    return this.rest.stream({ method: 'GET', path, query, accept }, onLine, onOpen);
  }
}

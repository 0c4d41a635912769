import type { Clock } from '../base/clock.ts';
import type { Timings } from '../base/timings.ts';
import { isBuiltInGroup, joinApiVersion } from '../objects/identity.ts';
import { jsonForYaml, stringifyJson } from '../objects/data/json.ts';
import { FIELD_MANAGER } from '../objects/well-known.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { ApiError, hasStatus, tolerate } from './api-error.ts';
import type { ApiRequest, ApiResponse, RestClient, RequestPolicy } from './rest-client.ts';
import { resourcePath, type Resource } from './resource.ts';

export type Name = Pick<ObjectMeta, 'namespace' | 'name'>;

export interface ReadOptions {
  /** Only `apiVersion`, `kind` and `metadata` come back. */
  readonly metadataOnly?: boolean;
}

export interface ListOptions extends ReadOptions {
  /** The default is every namespace. */
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string | undefined;
  /** Applied to each object as it arrives, so that a long list never holds more than is wanted of it. */
  readonly transform?: ((object: KubeObject) => KubeObject) | undefined;
}

export interface WriteOptions extends ReadOptions, Pick<ApiRequest, 'isFinal'> {
  readonly dryRun?: boolean;
  readonly subresource?: string;
  /** What the server does about unknown fields. The default is to refuse them. */
  readonly fieldValidation?: 'Ignore' | 'Warn' | 'Strict';
  readonly fieldManager?: string;
}

type Target = Name & Pick<ObjectMeta, 'uid' | 'resourceVersion'>;
type DeleteOptions = WriteOptions & { readonly gracePeriodSeconds?: number };

export interface WatchEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubeObject;
}

interface ListPage {
  items: KubeObject[] | null;
  metadata: { continue?: string; resourceVersion: string };
}

/** Each page costs the server a pass over all that is left, so pages are as large as is safe: some megabytes. */
const PAGE_SIZE = { whole: 500, metadata: 4000 };

function metadataAs(kind: string, options: ReadOptions): string | undefined {
  return options.metadataOnly ? `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json` : undefined;
}

/** Lists and metadata come back without their own type. */
function typed(resource: Resource, object: KubeObject): KubeObject {
  object.apiVersion = joinApiVersion(resource);
  object.kind = resource.kind;
  return object;
}

/** The Kubernetes verbs. */
export class Client {
  readonly rest: RestClient;

  constructor(requester: RestClient) {
    this.rest = requester;
  }

  get clock(): Clock {
    return this.rest.clock;
  }

  get timings(): Timings {
    return this.rest.timings;
  }

  get signal(): AbortSignal | undefined {
    return this.rest.policy.signal;
  }

  /** A client on the same connections. */
  with(policy: RequestPolicy): Client {
    return new Client(this.rest.with(policy));
  }

  /** A client whose every write first waits for `fence`, as well as for any that this one has. */
  fencedBy(fence: NonNullable<RequestPolicy['beforeWrite']>): Client {
    const { beforeWrite } = this.rest.policy;
    return this.with({
      beforeWrite: async (signal) => {
        await beforeWrite?.(signal);
        await fence(signal);
      },
    });
  }

  async get(resource: Resource, { namespace, name }: Name, options: ReadOptions = {}): Promise<KubeObject | undefined> {
    const request = {
      method: 'GET',
      path: resourcePath(resource, namespace, name),
      accept: metadataAs('PartialObjectMetadata', options),
    } as const;
    const response = await this.rest.send<KubeObject>(request).catch(tolerate(404));
    return response && typed(resource, response.body);
  }

  async list(resource: Resource, options: ListOptions = {}): Promise<{ items: KubeObject[]; resourceVersion: string }> {
    const { namespace, labelSelector, fieldSelector, transform = (object) => object } = options;
    const [path, accept] = [resourcePath(resource, namespace), metadataAs('PartialObjectMetadataList', options)];
    let items: KubeObject[] = [];
    let limit: string | undefined = String(PAGE_SIZE[options.metadataOnly ? 'metadata' : 'whole']);
    for (let next: string | undefined; ;) {
      try {
        const query = { labelSelector, fieldSelector, limit, continue: next };
        const { body }: ApiResponse<ListPage> = await this.rest.send({ method: 'GET', path, accept, query });
        for (const item of body.items ?? []) items.push(transform(typed(resource, item)));
        next = body.metadata.continue;
        if (!next) return { items, resourceVersion: body.metadata.resourceVersion };
      } catch (error) {
        if (!next || !hasStatus(error, 410)) throw error;
        // The snapshot has been compacted away. Start again in one piece, which cannot expire.
        [items, next, limit] = [[], undefined, undefined];
      }
    }
  }

  /** One watch request. It returns when the server ends it; `follow` keeps one going. */
  watch(
    resource: Resource,
    options: ListOptions & { resourceVersion: string; seconds: number },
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
    const request = {
      method: 'GET',
      path: resourcePath(resource, namespace),
      query,
      accept: metadataAs('PartialObjectMetadata', options),
    } as const;
    const onLine = (line: unknown): void => {
      const event = line as WatchEvent | { type: 'ERROR'; object: { code?: number } };
      if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object);
      const object = typed(resource, event.object);
      onEvent({ type: event.type, object: transform && event.type !== 'BOOKMARK' ? transform(object) : object });
    };
    return this.rest.stream(request, onLine, onOpen);
  }

  /** A forced server-side apply. The status is 201 if it created the object. */
  apply(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<ApiResponse<KubeObject>> {
    // An apply refuses unknown fields in any case. `Strict` only parses it again for repeated keys, which ours cannot have.
    const fieldValidation = isBuiltInGroup(resource.group) ? 'Ignore' : 'Strict';
    const body = (): string => jsonForYaml(object);
    const request = {
      method: 'PATCH',
      contentType: 'application/apply-patch+yaml',
      body,
      query: { force: 'true', fieldValidation },
    } as const;
    return this.#write(resource, object.metadata, request, options);
  }

  create(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<ApiResponse<KubeObject>> {
    const name = options.subresource ? object.metadata : { namespace: object.metadata.namespace };
    return this.#write(resource, name, { method: 'POST', body: () => stringifyJson(object) }, options);
  }

  update(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<ApiResponse<KubeObject>> {
    return this.#write(resource, object.metadata, { method: 'PUT', body: () => stringifyJson(object) }, options);
  }

  /** An array is a JSON Patch, and a map a merge patch. */
  patch(resource: Resource, name: Name, patch: object, options: WriteOptions = {}): Promise<ApiResponse<KubeObject>> {
    const contentType = Array.isArray(patch) ? 'application/json-patch+json' : 'application/merge-patch+json';
    return this.#write(resource, name, { method: 'PATCH', contentType, body: () => stringifyJson(patch) }, options);
  }

  /** Deletes this very object, unless it has changed since `metadata` was read. Says whether it is gone already. */
  async delete(resource: Resource, metadata: Target, options?: DeleteOptions): Promise<'gone' | 'terminating'> {
    return (await this.startDeleting(resource, metadata, options)) ? 'terminating' : 'gone';
  }

  /** The same, but it gives the object if that is still there. */
  async startDeleting(
    resource: Resource,
    metadata: Target,
    { dryRun, isFinal, gracePeriodSeconds }: DeleteOptions = {},
  ): Promise<KubeObject | undefined> {
    const { namespace, name, uid, resourceVersion } = metadata;
    if (!uid) throw new Error(`deleting ${name} needs its UID`);
    // With a body, the server takes its options from there alone.
    const options = {
      preconditions: { uid, resourceVersion },
      propagationPolicy: 'Background',
      gracePeriodSeconds,
      dryRun: dryRun ? ['All'] : undefined,
    };
    const response = await this.rest
      .send<Partial<KubeObject>>({
        method: 'DELETE',
        path: resourcePath(resource, namespace, name),
        query: { dryRun: dryRun ? 'All' : undefined },
        body: () => stringifyJson({ apiVersion: 'v1', kind: 'DeleteOptions', ...options }),
        isFinal,
      })
      .catch(tolerate(404));
    return response?.body.metadata?.deletionTimestamp ? typed(resource, response.body as KubeObject) : undefined;
  }

  async #write(
    resource: Resource,
    { namespace, name }: Partial<Name>,
    request: Omit<ApiRequest, 'path'>,
    options: WriteOptions,
  ): Promise<ApiResponse<KubeObject>> {
    const response = await this.rest.send<KubeObject>({
      ...request,
      path: resourcePath(resource, namespace, name) + (options.subresource ? `/${options.subresource}` : ''),
      query: {
        fieldManager: options.fieldManager ?? FIELD_MANAGER,
        fieldValidation: options.fieldValidation ?? 'Strict',
        ...request.query,
        dryRun: options.dryRun ? 'All' : undefined,
      },
      accept: metadataAs('PartialObjectMetadata', options),
      isFinal: options.isFinal,
    });
    typed(resource, response.body);
    return response;
  }
}

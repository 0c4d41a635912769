import { jsonForYaml, stringifyJson } from '../objects/data/json.ts';
import { isBuiltInGroup } from '../objects/identity.ts';
import type { KubeObject, ObjectMeta } from '../objects/types.ts';
import { FIELD_MANAGER } from '../objects/well-known.ts';
import { tolerate } from './api-error.ts';
import { acceptHeaderFor, Client, withTypeMeta, type NamespacedName, type ReadOptions } from './client.ts';
import { resourcePath, type Resource } from './resource.ts';
import type { ApiRequest, ApiResponse } from './rest-client.ts';

/** No stored object has this resourceVersion, so an apply that carries it can only create. */
export const NEVER_STORED = '1';

export interface WriteOptions extends ReadOptions, Pick<ApiRequest, 'isFinal'> {
  readonly dryRun?: boolean;
  readonly subresource?: string;
  /** What the server does about unknown fields. The default is to refuse them. */
  readonly fieldValidation?: 'Ignore' | 'Warn' | 'Strict';
  readonly fieldManager?: string;
}

type DeleteTarget = NamespacedName & Pick<ObjectMeta, 'uid' | 'resourceVersion'>;
type DeleteOptions = WriteOptions & {
  readonly gracePeriodSeconds?: number;
  readonly propagationPolicy?: 'Background' | 'Orphan';
};

/**
 * A client that can also write, with no guard. Objects are written through the engine's `ResourceManager`, and
 * trueup's own Secrets through its `SecretStore`; test/unit/layers.test.js lists the few files that may use this.
 */
export class Writer extends Client {
  constructor(client: Client) {
    super(client.rest);
  }

  /** A forced server-side apply. The status is 201 if it created the object. */
  apply(resource: Resource, object: KubeObject, options: WriteOptions = {}): Promise<ApiResponse<KubeObject>> {
    // An apply rejects unknown fields anyway. `Strict` adds a second parse for duplicate keys, which we never send.
    const fieldValidation = isBuiltInGroup(resource.group) ? 'Ignore' : 'Strict';
    const body = (): string => jsonForYaml(object);
    const query = { force: 'true', fieldValidation, fieldManager: options.fieldManager ?? FIELD_MANAGER };
    const request = { method: 'PATCH', contentType: 'application/apply-patch+yaml', body, query } as const;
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
  patch(
    resource: Resource,
    name: NamespacedName,
    patch: object,
    options: WriteOptions = {},
  ): Promise<ApiResponse<KubeObject>> {
    const contentType = Array.isArray(patch) ? 'application/json-patch+json' : 'application/merge-patch+json';
    return this.#write(resource, name, { method: 'PATCH', contentType, body: () => stringifyJson(patch) }, options);
  }

  /** Deletes with the UID and resourceVersion as preconditions. Returns the object if it is still terminating. */
  async delete(
    resource: Resource,
    metadata: DeleteTarget,
    { dryRun, isFinal, gracePeriodSeconds, propagationPolicy = 'Background' }: DeleteOptions = {},
  ): Promise<KubeObject | undefined> {
    const { namespace, name, uid, resourceVersion } = metadata;
    if (!uid) throw new Error(`deleting ${name} needs its UID`);
    // When a DELETE has a body, the server ignores the options in the query.
    const options = {
      preconditions: { uid, resourceVersion },
      propagationPolicy,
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
    return response?.body.metadata?.deletionTimestamp ? withTypeMeta(resource, response.body as KubeObject) : undefined;
  }

  async #write(
    resource: Resource,
    { namespace, name }: Partial<NamespacedName>,
    request: Omit<ApiRequest, 'path'>,
    options: WriteOptions,
  ): Promise<ApiResponse<KubeObject>> {
    const response = await this.rest.send<KubeObject>({
      ...request,
      path: resourcePath(resource, namespace, name) + (options.subresource ? `/${options.subresource}` : ''),
      query: {
        fieldManager: options.fieldManager ?? this.policy.fieldManager?.() ?? FIELD_MANAGER,
        fieldValidation: options.fieldValidation ?? 'Strict',
        ...request.query,
        dryRun: options.dryRun ? 'All' : undefined,
      },
      accept: acceptHeaderFor('PartialObjectMetadata', options),
      isFinal: options.isFinal,
    });
    withTypeMeta(resource, response.body);
    return response;
  }
}

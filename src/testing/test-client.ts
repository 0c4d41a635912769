// Reads and writes as a user with kubectl would, and so without the guards that bind trueup's own writes.

import { pollUntil } from '../base/retry.ts';
import { rejectedError } from '../engine/model/rejections.ts';
import { rejectionOf } from '../kube/api-error.ts';
import type { Client, NamespacedName } from '../kube/client.ts';
import { kindResolver, NotServedError, type KindResolver } from '../kube/kind-resolver.ts';
import type { Resource } from '../kube/resource.ts';
import { Writer } from '../kube/writer.ts';
import { omit, type JsonObject } from '../objects/data/values.ts';
import { joinApiVersion } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import type { KindName } from './given.ts';

export interface Located extends NamespacedName {
  readonly resource: Resource;
}

const FIELD_MANAGER = { fieldManager: 'trueup-testing' };
/** A test may use a kind just after it has applied the CRD. */
const UNTIL_SERVED = 3000;

export class TestClient {
  readonly #writer: Writer;
  readonly #kinds: KindResolver;
  readonly #namespace: string;

  /** `namespace` is for the objects that name none. */
  constructor(client: Client, namespace: string) {
    this.#writer = new Writer(client);
    this.#kinds = kindResolver(client);
    this.#namespace = namespace;
  }

  async locate(kind: KindName, { namespace = this.#namespace, name }: NamespacedName): Promise<Located> {
    const resource = await this.#resolve(kind);
    return { resource, name, ...(resource.namespaced && { namespace }) };
  }

  get({ resource, ...name }: Located): Promise<KubeObject | undefined> {
    return this.#writer.get(resource, name);
  }

  async list(kind: KindName, options: { namespace?: string; labelSelector?: string }): Promise<KubeObject[]> {
    return (await this.#writer.list(await this.#resolve(kind), options)).items;
  }

  async apply(given: KubeObject): Promise<KubeObject> {
    const { resource, namespace } = await this.locate(given, given.metadata);
    // So that an object which the test has read can be changed and applied.
    const metadata = { ...given.metadata, namespace, managedFields: undefined, resourceVersion: undefined };
    const object = { ...given, metadata };
    return (await this.#writer.apply(resource, object, FIELD_MANAGER).catch(explainFor(object))).body;
  }

  async patch({ resource, ...metadata }: Located, patch: JsonObject): Promise<KubeObject> {
    const explain = explainFor({ ...patch, apiVersion: joinApiVersion(resource), kind: resource.kind, metadata });
    const send = (part: JsonObject, subresource?: string) =>
      this.#writer.patch(resource, metadata, part, { ...FIELD_MANAGER, subresource }).catch(explain);
    if (!resource.hasStatus || patch.status === undefined) return (await send(patch)).body;
    await send(omit(patch, ['status']));
    return (await send({ status: patch.status }, 'status')).body;
  }

  async delete({ resource }: Located, object: KubeObject): Promise<void> {
    await this.#writer.delete(resource, { ...object.metadata, resourceVersion: undefined }).catch(explainFor(object));
  }

  async #resolve({ apiVersion, kind }: KindName): Promise<Resource> {
    const resolve = () => this.#kinds.resolve({ apiVersion, kind });
    const polling = { interval: 100, deadline: this.#writer.clock.now() + UNTIL_SERVED };
    const ifServed = () =>
      resolve().catch((error: unknown) => (error instanceof NotServedError ? undefined : Promise.reject(error)));
    return (await pollUntil(this.#writer, polling, ifServed)) ?? resolve();
  }
}

function explainFor(object: KubeObject): (error: unknown) => never {
  return (error) => {
    throw rejectedError(rejectionOf(error), { object });
  };
}

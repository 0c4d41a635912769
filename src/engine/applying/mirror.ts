import { childController, deferred } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import type { Client } from '../../kube/client.ts';
import { follow } from '../../kube/follow.ts';
import type { Resource } from '../../kube/resource.ts';
import { kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';

export interface Collection {
  /** By name. Undefined until it has been listed. */
  objects: Map<string, KubeObject> | undefined;
  /** The last state of those that have been deleted. */
  readonly departed: Map<string, KubeObject>;
  error: unknown;
}

/** Live copies of the collections that a wait looks at. Each is watched from the first time it is asked for. */
export class Mirror {
  readonly #client: Client;
  readonly #stop: AbortController;
  readonly #collections = new Map<string, Collection>();
  #change = deferred();

  constructor(client: Client) {
    this.#stop = childController(client.signal);
    this.#client = client.with({ signal: this.#stop.signal });
  }

  /** Resolves at the next change to any collection. */
  get nextChange(): Promise<void> {
    return this.#change.promise;
  }

  of(resource: Resource, namespace: string, labelSelector?: string): Collection {
    return getOrSet(this.#collections, `${kindKey(resource)}/${namespace}/${labelSelector}`, () => {
      const collection: Collection = { objects: undefined, departed: new Map(), error: undefined };
      const changing =
        <Argument>(update: (argument: Argument) => unknown) =>
        (argument: Argument): void => {
          update(argument);
          this.#change.resolve();
          this.#change = deferred();
        };
      follow(
        this.#client,
        resource,
        { namespace, labelSelector },
        {
          replace: changing(
            (objects) => (collection.objects = new Map(objects.map((object) => [object.metadata.name, slim(object)]))),
          ),
          put: changing((object) => collection.objects?.set(object.metadata.name, slim(object))),
          remove: changing((object) => {
            collection.objects?.delete(object.metadata.name);
            if (labelSelector) collection.departed.set(object.metadata.name, slim(object));
          }),
        },
      ).catch(changing((error) => (collection.error = error)));
      return collection;
    });
  }

  close(): void {
    this.#stop.abort();
  }
}

/** A namespace's Pods can be many, and these parts are most of their size. */
function slim(object: KubeObject): KubeObject {
  delete object.metadata.managedFields;
  if (object.kind === 'Pod' || object.kind === 'CustomResourceDefinition') delete object.spec;
  return object;
}

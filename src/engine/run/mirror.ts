import { childController, deferred } from '../../base/async.ts';
import { getOrSet } from '../../base/collections.ts';
import type { Client } from '../../kube/client.ts';
import { Informer } from '../../kube/informer.ts';
import type { Resource } from '../../kube/resource.ts';
import { kindKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';

export interface Collection {
  readonly informer: Informer;
  /** By name: the last state of those that have been deleted. */
  readonly departed: Map<string, KubeObject>;
}

/** The collections that a wait looks at. Each is watched from the first time it is asked for. */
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
      const informer = new Informer(this.#client, resource, { namespace, labelSelector, transform });
      const departed = new Map<string, KubeObject>();
      const announce = (): void => {
        this.#change.resolve();
        this.#change = deferred();
      };
      informer.subscribe({
        changed: announce,
        deleted: (last) => labelSelector && departed.set(last.metadata.name, last),
        listed: announce,
        failed: announce,
      });
      return { informer, departed };
    });
  }

  close(): void {
    this.#stop.abort();
  }
}

/** A namespace's Pods can be many, and these parts are most of their size. */
function transform(object: KubeObject): KubeObject {
  delete object.metadata.managedFields;
  if (object.kind === 'Pod' || object.kind === 'CustomResourceDefinition') delete object.spec;
  return object;
}

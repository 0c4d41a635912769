import { isMarkedProtected } from '../../engine/guards/protection.ts';
import type { Client } from '../../kube/client.ts';
import { fieldIs, NAMESPACES } from '../../kube/resource.ts';
import type { KubeObject } from '../../objects/types.ts';
import { Informer } from '../../kube/informer.ts';

/** Watches a Namespace while something in it waits for its protection to be lifted. */
export class ProtectedNamespaces {
  readonly #client: Client;
  readonly #onLifted: (namespace: string) => void;
  readonly #watched = new Set<string>();

  constructor(client: Client, onLifted: (namespace: string) => void) {
    this.#client = client;
    this.#onLifted = onLifted;
  }

  watch(name: string): void {
    if (this.#watched.has(name)) return;
    this.#watched.add(name);
    const informer = new Informer(this.#client, NAMESPACES, {
      fieldSelector: fieldIs('metadata.name', name),
      metadataOnly: true,
    });
    const decide = (namespace: KubeObject | undefined): void => {
      if (informer.isStopped || isMarkedProtected(namespace?.metadata)) return;
      informer.stop();
      this.#watched.delete(name);
      this.#onLifted(name);
    };
    informer.subscribe({
      changed: decide,
      listed: () => decide(informer.get({ name })),
      // A Role can let its subject read its own Namespace, but not watch it.
      failed: () => void this.#client.get(NAMESPACES, { name }, { metadataOnly: true }).then(decide, () => {}),
    });
  }
}

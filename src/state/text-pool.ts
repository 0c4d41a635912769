// A command meets the same object many times: in a checkpoint, at the source, and at the destination. Nearly all of a
// large one is in a few strings, so its copies share those, and the state is in memory only once.

import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import type { KubeObject } from '../objects/types.ts';
import { keyIn } from './checkpoint.ts';

const LONG_TEXT = 256;

/** Replaces each long string of `fresh` by the one that `known` has in the same place, if they are equal. */
export function shareText(fresh: unknown, known: unknown): void {
  if (typeof fresh !== 'object' || typeof known !== 'object' || !fresh || !known) return;
  for (const [key, value] of Object.entries(fresh)) {
    const other = (known as Record<string, unknown>)[key];
    if (typeof value !== 'string') shareText(value, other);
    else if (value.length >= LONG_TEXT && value === other) (fresh as Record<string, unknown>)[key] = other;
  }
}

/** Remembers each object that it is shown, by its key in a checkpoint, so it should last for one command at most. */
export class TextPool {
  readonly #objects = new Map<string, KubeObject>();

  constructor(known: Iterable<readonly [key: string, { readonly object: KubeObject }]> = []) {
    for (const [key, { object }] of known) this.#objects.set(key, object);
  }

  share(key: string, object: KubeObject): KubeObject {
    shareText(object, this.#objects.get(key));
    this.#objects.set(key, object);
    return object;
  }

  /** Lists a kind in `scope`, which is empty for the whole cluster. The keys leave out `namespace`. */
  async list(client: Client, resource: Resource, { scope, namespace }: { scope: string; namespace: string }) {
    const transform = (object: KubeObject): KubeObject => this.share(keyIn(namespace, object), object);
    return (await client.list(resource, { namespace: scope, transform })).items;
  }
}

import { getOrSet } from '../base/collections.ts';
import type { KubeObject } from '../objects/types.ts';

/** The values under which an object is found in one index. */
export type IndexFunc = (object: KubeObject) => readonly string[];

/** Objects by key, with secondary indexes. An index holds keys, so it cannot give an object that has been replaced. */
export class Indexer {
  readonly #objects = new Map<string, KubeObject>();
  readonly #indexes = new Map<IndexFunc, Map<string, Set<string>>>();

  get(key: string): KubeObject | undefined {
    return this.#objects.get(key);
  }

  keys(): string[] {
    return [...this.#objects.keys()];
  }

  list(): KubeObject[] {
    return [...this.#objects.values()];
  }

  /** The index is built on first use, and is known by the identity of `indexFunc`. */
  byIndex(indexFunc: IndexFunc, value: string): KubeObject[] {
    const index = getOrSet(this.#indexes, indexFunc, () => {
      const built = new Map<string, Set<string>>();
      for (const [key, object] of this.#objects) addTo(built, indexFunc(object), key);
      return built;
    });
    return [...(index.get(value) ?? [])].map((key) => this.#objects.get(key) as KubeObject);
  }

  /** Stores the object, or with `undefined` deletes it. Returns the one that was there. */
  set(key: string, object: KubeObject | undefined): KubeObject | undefined {
    const old = this.#objects.get(key);
    if (object) this.#objects.set(key, object);
    else this.#objects.delete(key);
    for (const [indexFunc, index] of this.#indexes) {
      for (const value of old ? indexFunc(old) : []) {
        const keys = index.get(value);
        if (keys?.delete(key) && keys.size === 0) index.delete(value);
      }
      if (object) addTo(index, indexFunc(object), key);
    }
    return old;
  }
}

function addTo(index: Map<string, Set<string>>, values: readonly string[], key: string): void {
  for (const value of values) getOrSet(index, value, () => new Set()).add(key);
}

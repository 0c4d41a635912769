import type { Clock } from '../../base/clock.ts';
import { getOrSet } from '../../base/collections.ts';

/** Keeps each value for a fixed time after it was made. It has no timer: using it removes what has expired. */
export class ExpiringCache<Key, Value> {
  readonly #clock: Clock;
  readonly #lifetime: number;
  /** Oldest first. */
  readonly #entries = new Map<Key, { value: Value; expiry: number }>();

  constructor(clock: Clock, lifetime: number) {
    this.#clock = clock;
    this.#lifetime = lifetime;
  }

  get(key: Key, create: () => Value): Value {
    const now = this.#clock.now();
    for (const [old, { expiry }] of this.#entries) {
      if (expiry > now) break;
      this.#entries.delete(old);
    }
    return getOrSet(this.#entries, key, () => ({ value: create(), expiry: now + this.#lifetime })).value;
  }

  delete(key: Key): void {
    this.#entries.delete(key);
  }
}

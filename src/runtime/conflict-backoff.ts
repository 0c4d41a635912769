// Tells an edit from a fight. Two controllers that each put a field back at once would load the server for ever.

export interface ConflictBackoffOptions {
  /** A field that is taken again within this time of its repair counts against the object. */
  readonly memory: number;
  /** How many repairs in a row are made at once. */
  readonly repeats: number;
  readonly longestPause: number;
}

export const DEFAULT_CONFLICT_BACKOFF: ConflictBackoffOptions = {
  memory: 30_000,
  repeats: 5,
  longestPause: 5 * 60_000,
};
const FIRST_PAUSE = 1000;

export interface FieldConflict {
  readonly fields: readonly string[];
  /** Until the next repair. */
  readonly pause: number;
}

interface Bout {
  readonly fields: readonly string[];
  readonly repairs: number;
  readonly repairedAt: number;
  retakenAt?: number;
}

export class ConflictBackoff {
  readonly #tolerance: ConflictBackoffOptions;
  readonly #bouts = new Map<string, Bout>();

  constructor(tolerance: ConflictBackoffOptions) {
    this.#tolerance = tolerance;
  }

  /** Whether the last repair is too long ago to count. */
  isQuiet(key: string, now: number): boolean {
    return now - (this.#bouts.get(key)?.repairedAt ?? -Infinity) >= this.#tolerance.memory;
  }

  /** How long a repair that is wanted now has to wait. */
  waitFor(key: string, now: number): number {
    const bout = this.#bouts.get(key);
    if (!bout) return 0;
    bout.retakenAt ??= now;
    return Math.max(bout.repairedAt + this.#pauseAfter(bout) - now, 0);
  }

  isContested(key: string, now: number): boolean {
    const bout = this.#bouts.get(key);
    return (
      bout !== undefined &&
      this.#pauseAfter(bout) > 0 &&
      (bout.retakenAt ?? now) - bout.repairedAt < this.#tolerance.memory
    );
  }

  repaired(key: string, fields: readonly string[], now: number): FieldConflict | undefined {
    const last = this.#bouts.get(key);
    const isSoon = last && (last.retakenAt ?? now) - last.repairedAt < this.#tolerance.memory;
    const again = isSoon ? fields.filter((field) => last.fields.includes(field)) : [];
    const bout = { fields, repairs: last && again.length > 0 ? last.repairs + 1 : 1, repairedAt: now };
    this.#bouts.set(key, bout);
    return this.#pauseAfter(bout) > 0 ? { fields: again, pause: this.#pauseAfter(bout) } : undefined;
  }

  /** The object is as it should be, though we did not repair it. */
  conceded(key: string): void {
    const bout = this.#bouts.get(key);
    if (bout) bout.retakenAt = undefined;
  }

  forget(key: string): void {
    this.#bouts.delete(key);
  }
  #pauseAfter({ repairs }: Bout): number {
    const { repeats, longestPause } = this.#tolerance;
    return repairs < repeats ? 0 : Math.min(FIRST_PAUSE * 2 ** (repairs - repeats), longestPause);
  }
}

// Slows the repair of a field that another controller keeps changing back, so that the two do not flood the server.

export interface ConflictBackoffOptions {
  /** A field that drifts again within this many milliseconds of its repair counts as a repeat. */
  readonly window: number;
  /** How many repairs in a row are made without a pause. */
  readonly repeats: number;
  readonly longestPause: number;
}

export const DEFAULT_CONFLICT_BACKOFF: ConflictBackoffOptions = {
  window: 30_000,
  repeats: 5,
  longestPause: 5 * 60_000,
};
const FIRST_PAUSE = 1000;

export interface FieldConflict {
  readonly fields: readonly string[];
  /** Milliseconds until the next repair. */
  readonly pause: number;
}

interface RepairHistory {
  readonly fields: readonly string[];
  readonly repairs: number;
  readonly repairedAt: number;
  driftedAgainAt?: number;
}

export class ConflictBackoff {
  readonly #options: ConflictBackoffOptions;
  readonly #histories = new Map<string, RepairHistory>();

  constructor(options: ConflictBackoffOptions) {
    this.#options = options;
  }

  /** Whether the object has had no repair within the window. */
  isQuiet(key: string, now: number): boolean {
    return now - (this.#histories.get(key)?.repairedAt ?? -Infinity) >= this.#options.window;
  }

  /** Notes that the object has drifted, and returns how long its repair must wait. */
  waitFor(key: string, now: number): number {
    const history = this.#histories.get(key);
    if (!history) return 0;
    history.driftedAgainAt ??= now;
    return Math.max(history.repairedAt + this.#pauseAfter(history) - now, 0);
  }

  /** Whether the object's repairs are being slowed. */
  isContested(key: string, now: number): boolean {
    const history = this.#histories.get(key);
    return (
      history !== undefined &&
      this.#pauseAfter(history) > 0 &&
      (history.driftedAgainAt ?? now) - history.repairedAt < this.#options.window
    );
  }

  /** Records a repair. Returns the fields that keep drifting, once further repairs must wait. */
  repaired(key: string, fields: readonly string[], now: number): FieldConflict | undefined {
    const last = this.#histories.get(key);
    const isSoon = last && (last.driftedAgainAt ?? now) - last.repairedAt < this.#options.window;
    const before = new Set(isSoon ? last.fields : []);
    const again = fields.filter((field) => before.has(field));
    const history = { fields, repairs: last && again.length > 0 ? last.repairs + 1 : 1, repairedAt: now };
    this.#histories.set(key, history);
    return this.#pauseAfter(history) > 0 ? { fields: again, pause: this.#pauseAfter(history) } : undefined;
  }

  /** Notes that the drift has gone without a repair of ours. */
  resolved(key: string): void {
    const history = this.#histories.get(key);
    if (history) history.driftedAgainAt = undefined;
  }

  forget(key: string): void {
    this.#histories.delete(key);
  }

  #pauseAfter({ repairs }: RepairHistory): number {
    const { repeats, longestPause } = this.#options;
    return repairs < repeats ? 0 : Math.min(FIRST_PAUSE * 2 ** (repairs - repeats), longestPause);
  }
}

// Tells an edit from a fight. Two controllers that each put a field back at once would load the server for ever.

/** A field that is taken again within this time of its repair counts against the object. */
export const MEMORY = 30_000;
const REPAIRS_BEFORE_BACKING_OFF = 5;
const FIRST_PAUSE = 1000;
const LONGEST_PAUSE = 5 * 60_000;

export interface Contest {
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

export class Rivalry {
  readonly #bouts = new Map<string, Bout>();

  /** How long a repair that is wanted now has to wait. */
  waitFor(key: string, now: number): number {
    const bout = this.#bouts.get(key);
    if (!bout) return 0;
    bout.retakenAt ??= now;
    return Math.max(bout.repairedAt + pauseAfter(bout) - now, 0);
  }

  isContested(key: string, now: number): boolean {
    const bout = this.#bouts.get(key);
    return bout !== undefined && pauseAfter(bout) > 0 && (bout.retakenAt ?? now) - bout.repairedAt < MEMORY;
  }

  repaired(key: string, fields: readonly string[], now: number): Contest | undefined {
    const last = this.#bouts.get(key);
    const isSoon = last && (last.retakenAt ?? now) - last.repairedAt < MEMORY;
    const again = isSoon ? fields.filter((field) => last.fields.includes(field)) : [];
    const bout = { fields, repairs: last && again.length > 0 ? last.repairs + 1 : 1, repairedAt: now };
    this.#bouts.set(key, bout);
    return pauseAfter(bout) > 0 ? { fields: again, pause: pauseAfter(bout) } : undefined;
  }

  /** The object is as it should be, though we did not repair it. */
  conceded(key: string): void {
    const bout = this.#bouts.get(key);
    if (bout) bout.retakenAt = undefined;
  }

  forget(key: string): void {
    this.#bouts.delete(key);
  }
}

function pauseAfter({ repairs }: Bout): number {
  const excess = repairs - REPAIRS_BEFORE_BACKING_OFF;
  return excess < 0 ? 0 : Math.min(FIRST_PAUSE * 2 ** excess, LONGEST_PAUSE);
}

import type { Limiter } from '../base/async.ts';
import type { Clock } from '../base/clock.ts';

export interface Rate {
  readonly perSecond: number;
  readonly burst: number;
}

export class TokenBucket {
  readonly #rate: Rate;
  #tokens: number;
  #countedAt: number;

  constructor(rate: Rate, now: number) {
    this.#rate = rate;
    this.#tokens = rate.burst;
    this.#countedAt = now;
  }

  /** Takes a token if there is one. */
  tryTake(now: number): boolean {
    if (this.#refill(now) < 1) return false;
    this.#tokens--;
    return true;
  }

  /** Takes a token even if none is left, and returns the milliseconds to wait before using it. */
  reserve(now: number): number {
    this.#tokens = this.#refill(now) - 1;
    return Math.max((-this.#tokens / this.#rate.perSecond) * 1000, 0);
  }

  #refill(now: number): number {
    const { perSecond, burst } = this.#rate;
    this.#tokens = Math.min(this.#tokens + ((now - this.#countedAt) / 1000) * perSecond, burst);
    this.#countedAt = now;
    return this.#tokens;
  }
}

export function rateLimiter(rate: Rate, clock: Clock): Limiter {
  const bucket = new TokenBucket(rate, clock.now());
  return async (task) => {
    const wait = bucket.reserve(clock.now());
    if (wait > 0) await clock.sleep(wait);
    return task();
  };
}

// A member that flaps must not move replicas to and fro, so its health changes only after several probes agree. Pure.

const FAILURES_TO_FALL = 3;
const SUCCESSES_TO_RISE = 2;

export class Health {
  /** Undefined until a probe has succeeded, or enough have failed. */
  isUp: boolean | undefined;
  #disagreeing = 0;

  /** Whether that changed it. */
  record(hasAnswered: boolean): boolean {
    this.#disagreeing = hasAnswered === this.isUp ? 0 : this.#disagreeing + 1;
    const needed = !hasAnswered ? FAILURES_TO_FALL : this.isUp === undefined ? 1 : SUCCESSES_TO_RISE;
    if (this.#disagreeing < needed) return false;
    [this.isUp, this.#disagreeing] = [hasAnswered, 0];
    return true;
  }
}

// A member that flaps must not move replicas to and fro, so its health changes only after several probes agree. Pure.

const FAILURE_THRESHOLD = 3;
const SUCCESS_THRESHOLD = 2;

export class ClusterHealth {
  /** Undefined until a probe has succeeded, or enough have failed. */
  isUp: boolean | undefined;
  /** How many probes in a row have contradicted `isUp`. */
  #disagreeing = 0;

  /** Records a probe's result, and returns whether `isUp` changed. */
  record(hasAnswered: boolean): boolean {
    this.#disagreeing = hasAnswered === this.isUp ? 0 : this.#disagreeing + 1;
    const needed = !hasAnswered ? FAILURE_THRESHOLD : this.isUp === undefined ? 1 : SUCCESS_THRESHOLD;
    if (this.#disagreeing < needed) return false;
    [this.isUp, this.#disagreeing] = [hasAnswered, 0];
    return true;
  }
}

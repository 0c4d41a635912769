/** The long waits, in milliseconds. They are passed in so that tests can shorten them; users cannot. */
export interface Timings {
  /** How long a Lease that is not renewed keeps others out. A whole number of seconds. */
  readonly leaseDuration: number;
  /** How long a request's first attempt may go without a byte. */
  readonly stallLimit: number;
  /** With requests waiting, this long without a byte prompts a ping, and as long again ends the connection. */
  readonly pingAfter: number;
  /** How long a Pod's failure that may clear by itself is given to do so. */
  readonly podGrace: number;
  /** How long an informer may be without a watch before its cache counts as stale. */
  readonly staleAfter: number;
  /** How long files must stay unchanged before a sync acts on an edit that removes something. */
  readonly quietBeforeLoss: number;
  /** How long a cluster of a fleet gets to answer its first request. */
  readonly reachTimeout: number;
}

export const DEFAULT_TIMINGS: Timings = {
  leaseDuration: 12_000,
  stallLimit: 15_000,
  pingAfter: 4000,
  podGrace: 15_000,
  staleAfter: 10_000,
  quietBeforeLoss: 5000,
  reachTimeout: 8000,
};

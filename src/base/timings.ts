/** The long waits, in milliseconds. They are passed in so that tests can shorten them; users cannot. */
export interface Timings {
  /** How long a Lease lasts without a renewal. A whole number of seconds. */
  readonly leaseDuration: number;
  /** How long a request's first attempt may go without a byte. */
  readonly stallLimit: number;
  /** A connection with requests in flight is pinged after this long without a byte, and closed after as long again. */
  readonly pingAfter: number;
  /** How long a Pod gets to recover from a failure that may be temporary. */
  readonly podGrace: number;
  /** How long an informer may be without a watch before its cache counts as stale. */
  readonly staleAfter: number;
  /** How long files must stay unchanged before a sync acts on an edit that removes something. */
  readonly quietBeforeLoss: number;
  /** How long a cluster of a fleet gets to answer its first request. */
  readonly reachTimeout: number;
  /** How long a credential plugin may run when nobody is at a terminal to log in. */
  readonly pluginTimeout: number;
  /** How long a webhook's certificate is valid. It is renewed after two thirds of that. */
  readonly certificateLifetime: number;
  /** How long each step of its renewal waits for every replica and API server to hear of the one before. */
  readonly certificateOverlap: number;
}

export const DEFAULT_TIMINGS: Timings = {
  leaseDuration: 12_000,
  stallLimit: 15_000,
  pingAfter: 4000,
  podGrace: 15_000,
  staleAfter: 10_000,
  quietBeforeLoss: 5000,
  reachTimeout: 8000,
  pluginTimeout: 30_000,
  certificateLifetime: 90 * 24 * 3_600_000,
  certificateOverlap: 300_000,
};

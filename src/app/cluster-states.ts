// Where one of an app's clusters stands: in a rollout, and afterwards.

/** `written`: applied, and not waited for. `halted`: not started, since another cluster has failed. */
export type ClusterState =
  | 'queued'
  | 'writing'
  | 'soaking'
  | 'unchanged'
  | 'written'
  | 'ready'
  | 'removed'
  | 'failed'
  | 'halted';

/**
 * - `written`: applied, but not all ready.
 * - `behind`: the cluster does not have the fleet's latest release.
 * - `absent`: the app is not there.
 */
export type ClusterStatusState = 'ready' | 'written' | 'drifted' | 'failed' | 'behind' | 'absent' | 'unreachable';

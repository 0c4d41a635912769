import { TrueupError } from '../base/errors.ts';
import type { Cluster } from '../kube/cluster.ts';

/** Refuses what a program without types may pass by mistake, such as the promise of `connect`. */
export function connected(cluster: Cluster | undefined): Cluster {
  if (cluster?.client) return cluster;
  const message = 'the first argument must be a cluster, as `await connect()` gives it';
  throw new TrueupError({ code: 'InvalidArgument', message });
}

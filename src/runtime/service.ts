import type { Client } from '../kube/client.ts';
import { runAsLeader, type LeaderElection } from './leader-election.ts';
import type { Runtime } from './runtime.ts';

/** Something that keeps running until the signal of its client is aborted. */
export interface Service {
  /** A line for each thing that is not ready. */
  unready(): string[];
  readonly stopped: Promise<void>;
}

/** Runs a service once, or with an election afresh for each term as the leader. */
export function runWithLeaderElection(
  runtime: Runtime,
  client: Client,
  election: LeaderElection | undefined,
  start: (client: Client) => Service | Promise<Service>,
): Service {
  let current: Service | undefined;
  let isLeading = false;
  const onStartedLeading = async (leading: Client): Promise<void> => {
    isLeading = true;
    try {
      await (current = await start(leading)).stopped;
    } catch (error) {
      if (!leading.signal?.aborted) throw error;
    } finally {
      [current, isLeading] = [undefined, false];
    }
  };
  return {
    unready: () => current?.unready() ?? [isLeading ? 'starting' : 'standing by: this process does not lead'],
    stopped: election ? runAsLeader(runtime, client, election, onStartedLeading) : onStartedLeading(client),
  };
}

import type { Client } from '../kube/client.ts';
import { lead, type Election } from './leader.ts';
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
  election: Election | undefined,
  start: (client: Client) => Service | Promise<Service>,
): Service {
  let current: Service | undefined;
  let isLeading = false;
  const term = async (leading: Client): Promise<void> => {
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
    stopped: election ? lead(runtime, client, election, term) : term(client),
  };
}

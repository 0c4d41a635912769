import { childController, inBackground } from '../base/async.ts';
import type { Client } from '../kube/client.ts';
import { runAsLeader, type LeaderElection } from './leader-election.ts';
import { serve, type ListenAddresses } from './probe-server.ts';
import type { Runtime } from './runtime.ts';

/** A controller or sync, which runs until its client's signal is aborted. */
export interface Service {
  /** The reasons why the service is not ready; none if it is. */
  unready(): string[];
  readonly stopped: Promise<void>;
}

export const STANDING_BY = 'standing by: this process is not the leader';

/** Runs a service, with its probes, until the signal is aborted. That is how a service ends, so it is not an error. */
export async function runUntilAborted(
  runtime: Runtime,
  { signal, ...addresses }: { signal: AbortSignal } & ListenAddresses,
  start: (runtime: Runtime) => Promise<Service>,
): Promise<void> {
  const running = childController(signal);
  let service: Service | undefined;
  try {
    await serve(runtime, addresses, () => service?.unready() ?? ['starting'], signal);
    service = await start(runtime);
    void inBackground(runtime.logOutages(running.signal));
    await service.stopped;
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    running.abort();
    if (signal.aborted) runtime.log.write('info', 'stopped');
  }
}

/** Starts the service each time that this process becomes the leader, or just once if there is no election. */
export function runWithLeaderElection(
  runtime: Runtime,
  client: Client,
  election: LeaderElection | undefined,
  start: (client: Client) => Service | Promise<Service>,
): Service {
  runtime.monitorServer(client);
  let current: Service | undefined;
  let isLeading = false;
  let whyNotLeading = STANDING_BY;
  const onCandidacy = (failure: string | undefined): void => {
    whyNotLeading = failure ? `cannot take part in leader election: ${failure}` : STANDING_BY;
  };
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
    unready: () => current?.unready() ?? [isLeading ? 'starting' : whyNotLeading],
    stopped: election
      ? runAsLeader(runtime, client, election, onStartedLeading, onCandidacy)
      : onStartedLeading(client),
  };
}

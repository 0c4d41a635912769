import { childController } from '../base/async.ts';
import { messageOf, problemsOf } from '../base/errors.ts';
import { retryForever } from '../base/retry.ts';
import type { Client } from '../kube/client.ts';
import { Lease } from '../kube/lease.ts';
import type { ObjectMeta } from '../objects/types.ts';
import type { MetricLabels, Runtime } from './runtime.ts';

export interface LeaderElection {
  readonly lease: ObjectMeta;
  /** In a fleet, where each cluster has an election of its own: the cluster's name, which labels the metric. */
  readonly cluster?: string | undefined;
  /** Called when acquiring the Lease fails, to remove the cause, such as a missing namespace. Throws if it cannot. */
  readonly prepare?: (error: unknown) => Promise<void>;
}

const RETRY_PERIOD = 1000;

/**
 * Calls `onStartedLeading` each time that this process becomes the leader, until the client's signal is aborted. The
 * client that it gets writes only while the Lease is freshly renewed, and is aborted when the Lease is lost.
 * `onCandidacy` gets the reason why the process cannot stand, and undefined once it can.
 */
export async function runAsLeader(
  runtime: Runtime,
  client: Client,
  election: LeaderElection,
  onStartedLeading: (client: Client) => Promise<void>,
  onCandidacy: (failure: string | undefined) => void,
): Promise<void> {
  const { log } = runtime;
  let held: Lease | undefined;
  const labels: MetricLabels = election.cluster === undefined ? {} : { cluster: election.cluster };
  const isLeader = () => [[labels, Number(held?.isTrusted ?? false)] as const];
  runtime.gauge('trueup_leader', 'Whether this process is the leader.', ['cluster'], isLeader, client.signal);
  runtime.addReadinessCheck(
    () => (held?.isTrusted === false ? [`the Lease ${election.lease.name} is not renewed, so nothing is written`] : []),
    client.signal,
  );
  while (!client.signal?.aborted) {
    const lease = await campaign(runtime, client, election, onCandidacy).catch(() => undefined);
    if (!lease) return;
    const leading = childController(client.signal);
    void lease.ended.then((reason) => {
      if (!leading.signal.aborted) log.write('warn', 'no longer leading', { error: messageOf(reason) });
      leading.abort(reason);
    });
    held = lease;
    onCandidacy(undefined);
    log.write('info', 'leading');
    try {
      await onStartedLeading(client.with({ signal: leading.signal }).fencedBy((signal) => lease.confirm(signal)));
    } finally {
      held = undefined;
      leading.abort();
      await lease.release();
    }
  }
}

/** Waits until this process holds the Lease. Rejects only when aborted. */
function campaign(
  { log }: Runtime,
  client: Client,
  { lease: metadata, prepare }: LeaderElection,
  onCandidacy: (failure: string | undefined) => void,
): Promise<Lease> {
  let [leader, lastFailure]: (string | undefined)[] = [];
  const onHeld = (holder: string): void => {
    if (holder !== leader) log.write('info', 'standing by', { leader: holder });
    leader = holder;
    onCandidacy(undefined);
  };
  const onError = async (error: unknown): Promise<void> => {
    const cause = await (prepare ? prepare(error) : Promise.reject(error)).catch((thrown: unknown) => thrown);
    const failure = cause ? messageOf(cause) : undefined;
    if (failure && failure !== lastFailure)
      log.write('error', 'cannot take part in leader election', { error: failure, problems: problemsOf(cause) });
    onCandidacy((lastFailure = failure));
  };
  return retryForever(client, { first: 100, longest: 10_000, onError }, () =>
    Lease.acquire(client, { metadata, onHeld, retryPeriod: RETRY_PERIOD }),
  );
}

import { TrueupError } from '../../base/errors.ts';
import { pollUntil } from '../../base/retry.ts';
import type { Client } from '../../kube/client.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import type { DeletionCandidate } from '../model/live-object.ts';
import { waitingReporter, type Progress } from '../model/progress.ts';

/** Most waits are over before this, and are not worth reporting. */
export const WORTH_REPORTING = 1000;

/** Polls, since starting a watch would take longer than most deletions do. */
export async function waitUntilGone(
  client: Client,
  progress: Progress,
  { resource, ref: object, metadata: { uid } }: DeletionCandidate,
  timeout?: number,
): Promise<void> {
  const [started, deadline] = [client.clock.now(), progress.deadline(timeout)];
  const report = waitingReporter(progress, object);
  let [blockers, wasReported] = ['', false];
  const isGone = await pollUntil(client, { interval: { first: 20, longest: 500 }, deadline }, async () => {
    const live = await client.get(resource, object, { metadataOnly: resource.kind !== 'Namespace' });
    if (!live || live.metadata.uid !== uid) return true;
    blockers = terminationBlockers(live);
    wasReported = client.clock.now() - started > WORTH_REPORTING;
    if (wasReported) report(`terminating: ${blockers}`);
    return false;
  });
  if (!isGone) {
    const hint = 'let the controller of the finalizer finish, or remove the finalizer; then run the command again';
    throw new TrueupError({ code: 'Terminating', object, message: `is still terminating: ${blockers}`, hint });
  }
  if (wasReported) progress.emit({ type: 'settled', object, state: 'gone' });
}

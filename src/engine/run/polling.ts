// The two short waits that a watch would not serve: for an object to vanish, and for discovery to list a kind.

import { backoff } from '../../base/clock.ts';
import { TrueupError, type ObjectRef } from '../../base/errors.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { joinApiVersion, kindKey } from '../../objects/identity.ts';
import { readinessOf, terminationBlockers } from '../../objects/readiness/readiness.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { waitingReporter, type RunContext } from './context.ts';

/** Most waits are over before this, and are not worth a line. */
const WORTH_REPORTING = 1000;
const SERVING_PATIENCE = 60_000;

export async function waitUntilGone(
  run: RunContext,
  resource: Resource,
  object: ObjectRef,
  uid: string | undefined,
  patience?: number,
): Promise<void> {
  const { client } = run;
  const [started, deadline] = [client.clock.now(), run.deadline(patience)];
  const report = waitingReporter(run, object);
  let wasReported = false;
  for (let attempt = 0; ; attempt++) {
    const live = await client.get(resource, object, { metadataOnly: resource.kind !== 'Namespace' });
    if (!live || live.metadata.uid !== uid) break;
    if (client.clock.now() >= deadline) {
      const hint = 'let the controller of the finalizer finish, or remove the finalizer; then run the command again';
      throw new TrueupError({ object, message: `is still terminating: ${terminationBlockers(live)}`, hint });
    }
    wasReported = client.clock.now() - started > WORTH_REPORTING;
    if (wasReported) report(`terminating: ${terminationBlockers(live)}`);
    await client.clock.sleep(backoff(attempt, 20, 500), client.signal);
  }
  if (wasReported) run.emit({ type: 'settled', object, state: 'gone' });
}

/** Waits for new kinds. However many objects wait, one discovery is under way at a time. */
export class KindWaiter {
  readonly #run: RunContext;
  #latest: Discovery | undefined;
  #refresh: Promise<void> | undefined;

  constructor(run: RunContext) {
    this.#run = run;
  }

  async resourceFor(wanted: Pick<Resource, 'group' | 'version' | 'kind'>, provider: DesiredObject): Promise<Resource> {
    const run = this.#run;
    const { client } = run;
    // An aggregated API is served only once its Pods run.
    const [started, deadline] = [
      client.clock.now(),
      run.deadline(provider.ref.kind === 'APIService' ? undefined : SERVING_PATIENCE),
    ];
    const report = waitingReporter(run, provider.ref);
    const find = (): Resource | undefined =>
      this.#latest?.versionsOf(kindKey(wanted)).find(({ version }) => version === wanted.version);
    for (let patience = WORTH_REPORTING; ;) {
      if (!find()) await this.#nextDiscovery(client.clock.now() - started);
      const [resource, waited] = [find(), client.clock.now() - started];
      if (resource && patience > WORTH_REPORTING) run.emit({ type: 'settled', object: provider.ref, state: 'ready' });
      if (resource) return resource;
      if (waited < patience && client.clock.now() < deadline) continue;
      // With hundreds of new CRDs, asking each why it is slow would be what makes them so.
      patience = waited + Math.min(waited * 2, 10_000);
      const live = await client.get(provider.resource, provider.ref);
      const { state, message } = live ? readinessOf(live) : { state: 'failed', message: 'it has been deleted' };
      const complaint = `does not serve ${wanted.kind} in ${joinApiVersion(wanted)}${message && `: ${message}`}`;
      if (state === 'failed' || client.clock.now() >= deadline)
        throw new TrueupError({ object: provider.ref, message: complaint });
      report(complaint);
    }
  }

  /** The longer a wait has been, the less a pause adds to it. */
  #nextDiscovery(waited: number): Promise<void> {
    const { client } = this.#run;
    const refresh = async (): Promise<void> => {
      await client.clock.sleep(Math.min(Math.max(waited / 4, 10), 1000), client.signal);
      this.#latest = await discover(client);
    };
    return (this.#refresh ??= refresh().finally(() => (this.#refresh = undefined)));
  }
}

import { TrueupError } from '../../base/errors.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import type { Resource } from '../../kube/resource.ts';
import { API_SERVICE, CRD, joinApiVersion, kindKey } from '../../objects/identity.ts';
import { readinessOf } from '../../objects/readiness/readiness.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { waitingReporter } from '../model/progress.ts';
import { WORTH_REPORTING } from '../resource/wait-until-gone.ts';
import type { RunContext } from './context.ts';

const SERVING_TIMEOUT = 60_000;

/** Waits until discovery lists a new kind. However many objects wait, one discovery is under way at a time. */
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
    const deadline = run.deadline(provider.ref.kind === 'APIService' ? undefined : SERVING_TIMEOUT);
    const started = client.clock.now();
    const report = waitingReporter(run, provider.ref);
    const find = (): Resource | undefined =>
      this.#latest?.versionsOf(kindKey(wanted)).find(({ version }) => version === wanted.version);
    for (let nextReadAt = WORTH_REPORTING; ;) {
      if (!find()) await this.#nextDiscovery(client.clock.now() - started);
      const [resource, waited] = [find(), client.clock.now() - started];
      if (resource && nextReadAt > WORTH_REPORTING) run.emit({ type: 'settled', object: provider.ref, state: 'ready' });
      if (resource) return resource;
      if (waited < nextReadAt && client.clock.now() < deadline) continue;
      // With hundreds of new CRDs, reading each one often to learn why it is slow would itself slow the server down.
      nextReadAt = waited + Math.min(waited * 2, 10_000);
      const live = await client.get(provider.resource, provider.ref);
      const { state, message } = live ? readinessOf(live) : { state: 'failed', message: 'it has been deleted' };
      const complaint = `${[CRD, API_SERVICE].includes(provider.kind) ? 'does not serve' : 'has not created a CRD for'} ${wanted.kind} in ${joinApiVersion(wanted)}${message && `: ${message}`}`;
      if (state === 'failed' || client.clock.now() >= deadline)
        throw new TrueupError({ code: 'KindNotServed', object: provider.ref, message: complaint });
      report(complaint);
    }
  }

  /** The pause grows with the wait, so that it never adds much to it. */
  #nextDiscovery(waited: number): Promise<void> {
    const { client } = this.#run;
    const refresh = async (): Promise<void> => {
      await client.clock.sleep(Math.min(Math.max(waited / 4, 10), 1000), client.signal);
      this.#latest = await discover(client);
    };
    return (this.#refresh ??= refresh().finally(() => (this.#refresh = undefined)));
  }
}

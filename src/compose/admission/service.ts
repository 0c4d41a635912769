// Serves a process's admission hooks, from the first time that it has any.

import { hash } from 'node:crypto';
import { messageOf, TrueupError } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { whoAmI } from '../../kube/whoami.ts';
import type { ListenAddress, Runtime } from '../../runtime/index.ts';
import { removeConfiguration } from './configurations.ts';
import { reviewHandler } from './handler.ts';
import { HOOK_TYPES, type AdmissionHook } from './hook.ts';
import { CONTAINER_PORT } from './install.ts';
import { Replica } from './replica.ts';
import { WebhookServer } from './server.ts';
import { configurationNameFor, CONFIGURATIONS, type Endpoint } from './webhooks.ts';

/** How the API server reaches the process. With neither a Service nor a URL, it must run on the same machine. */
export interface WebhookOptions {
  readonly service?: Endpoint['service'];
  readonly url?: URL | undefined;
  readonly listen?: ListenAddress | undefined;
}

export interface AdmissionServiceOptions extends WebhookOptions {
  /** The only namespace that the process works in. */
  readonly namespace: string | undefined;
  readonly leaseNamespace: string;
  /** Whether the process takes part in an election, as an installed one does. */
  readonly isElected: boolean;
  /** The field managers of its writes. */
  readonly fieldManagers: readonly string[];
}

const LOOPBACK = /^(127(\.\d+){3}|localhost|\[::1\])$/;

export class AdmissionService {
  readonly #runtime: Runtime;
  readonly #client: Client;
  readonly #options: AdmissionServiceOptions;
  #hooks: readonly AdmissionHook[] = [];
  #replica: Replica | undefined;
  #leading: Client | undefined;

  constructor(runtime: Runtime, client: Client, options: AdmissionServiceOptions) {
    this.#runtime = runtime;
    this.#client = client;
    this.#options = options;
  }

  get isServing(): boolean {
    return this.#replica !== undefined;
  }

  /** Whether requests come to this process even while another leads. */
  get servesAsStandby(): boolean {
    return this.isServing && this.#options.service !== undefined;
  }

  /** Serves these hooks in place of the earlier ones. If it throws, those stay. */
  async serve(hooks: readonly AdmissionHook[]): Promise<void> {
    if (!this.#replica && (hooks.length > 0 || this.#options.service)) await this.#start(hooks);
    this.#hooks = hooks;
    this.#replica?.refresh();
  }

  /** Until the client's signal is aborted. */
  lead(client: Client): void {
    this.#leading = client;
    if (this.#replica) this.#replica.lead(client);
    else if (this.#options.isElected) void this.#removeLeftovers(client);
  }

  unready(): string[] {
    return this.#replica?.unready() ?? [];
  }

  /** Resolves once the client's signal has been aborted, and the last request has been answered. */
  async stopped(): Promise<void> {
    await this.#replica?.stopped;
  }

  async #start(hooks: readonly AdmissionHook[]): Promise<void> {
    const [runtime, client, options] = [this.#runtime, this.#client, this.#options];
    const { service, url } = options;
    // A remote API server would dial its own loopback address.
    if (!service && !url && !LOOPBACK.test(new URL(client.server).hostname))
      throw new TrueupError({
        code: 'WebhookUnreachable',
        message: `the API server ${client.server} is on another machine, and has no address at which to call validate and mutate`,
      });
    const server = new WebhookServer(
      reviewHandler(runtime, client, () => this.#hooks),
      (reason) => runtime.log.write('warn', 'bad webhook request', { reason }),
    );
    const address = options.listen ?? (service ? { host: undefined, port: CONTAINER_PORT } : { host: '127.0.0.1', port: url ? Number(url.port || 443) : 0 });
    const port = await server.listen(address);
    const local = address.host && LOOPBACK.test(address.host) ? address.host : address.host === '::1' ? '[::1]' : '127.0.0.1';
    const endpoint = service ? { service } : { url: url ?? new URL(`https://${local}:${port}`) };
    const name = service ? configurationNameFor(service) : localName(hooks, options.namespace);
    runtime.log.write('info', 'serving webhooks', { port, url: endpoint.url?.origin, configuration: name });
    this.#hooks = hooks;
    this.#replica = new Replica(runtime, client, { ...options, name, endpoint, server, hooks: () => this.#hooks });
    if (this.#leading?.signal?.aborted === false) this.#replica.lead(this.#leading);
  }

  /**
   * An installation whose last hook has been removed is no longer told of its Service, and its configurations would
   * refuse every request. Its ServiceAccount has the Service's name.
   */
  async #removeLeftovers(client: Client): Promise<void> {
    const [, namespace, account] = /^system:serviceaccount:(.+):(.+)$/.exec((await whoAmI(client)) ?? '') ?? [];
    if (!namespace || !account) return;
    const name = configurationNameFor({ namespace, name: account });
    for (const type of HOOK_TYPES)
      try {
        const live = await client.get(CONFIGURATIONS[type], { name }, { metadataOnly: true }).catch(tolerate(403));
        if (!live) continue;
        await removeConfiguration(client, undefined, type, live);
        this.#runtime.log.write('info', 'webhooks removed', { object: `${live.kind} ${name}` });
      } catch (error) {
        if (!client.signal?.aborted) this.#runtime.log.write('warn', 'cannot remove the webhooks', { name, error: messageOf(error) });
      }
  }
}

/** The same at each start, so that a process replaces what a killed one has left, and not what another operator has made. */
function localName(hooks: readonly AdmissionHook[], namespace: string | undefined): string {
  const [first = '', ...rest] = [...new Set(hooks.map(({ name, rule }) => `${name} ${rule.kind} ${rule.apiVersion}`))].sort();
  const digest = hash('sha256', JSON.stringify([first, rest, namespace]), 'hex').slice(0, 8);
  return `${first.split(' ')[0]}-${digest}.local.trueup.dev`;
}

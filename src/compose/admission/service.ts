// Serves a process's admission hooks, from the first time that it has any.

import { hash } from 'node:crypto';
import { messageOf } from '../../base/errors.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { whoAmI } from '../../kube/whoami.ts';
import { CONTROLLER_FIELD_MANAGER } from '../../objects/well-known.ts';
import { STANDING_BY, type Runtime, type Service } from '../../runtime/index.ts';
import { endpointFor, listenAddressFor } from './address.ts';
import { removeConfiguration } from './configurations.ts';
import type { WebhookSettings } from './define.ts';
import { reviewHandler } from './handler.ts';
import { HOOK_TYPES, type AdmissionHook } from './hook.ts';
import { Replica } from './replica.ts';
import { WebhookServer } from './server.ts';
import { configurationNameFor, CONFIGURATIONS } from './webhooks.ts';

export interface AdmissionServiceOptions {
  /** With false, no hook is served. */
  readonly webhooks: WebhookSettings | false;
  /** The only namespace that the process works in. */
  readonly namespace: string | undefined;
  readonly leaseNamespace: string;
  /** Whether the process takes part in an election, as an installed one does. */
  readonly isElected: boolean;
  /** The field manager of its server-side applies, if it writes children that way. */
  readonly applyManager: string | undefined;
}

export class AdmissionService {
  /** For the controllers. Once there are hooks, its writes carry the mark by which those are not called for them. */
  readonly client: Client;
  readonly #runtime: Runtime;
  readonly #options: AdmissionServiceOptions;
  #hooks: readonly AdmissionHook[] = [];
  #replica: Replica | undefined;
  #leading: Client | undefined;

  constructor(runtime: Runtime, client: Client, options: AdmissionServiceOptions) {
    this.#runtime = runtime;
    this.client = client.with({ fieldManager: () => this.#replica && CONTROLLER_FIELD_MANAGER });
    this.#options = options;
  }

  /** Serves these hooks in place of the earlier ones. If it throws, those stay. */
  async serve(hooks: readonly AdmissionHook[]): Promise<void> {
    const { webhooks } = this.#options;
    if (!this.#replica && webhooks && (hooks.length > 0 || webhooks.service)) await this.#start(hooks, webhooks);
    this.#hooks = hooks;
    this.#replica?.refresh();
  }

  /** Until the client's signal is aborted. */
  lead(client: Client): void {
    this.#leading = client;
    if (this.#replica) this.#replica.lead(client);
    else if (this.#options.isElected && this.#options.webhooks) void this.#removeLeftovers(client);
  }

  /** The controllers and the hooks as one service. Behind a Service, a standby gets requests too, so it can be ready. */
  beside(controllers: Service): Service {
    const isStandbyReady = Boolean(this.#options.webhooks && this.#options.webhooks.service);
    return {
      unready: () => [
        ...(this.#replica?.unready() ?? []),
        ...controllers.unready().filter((reason) => !(isStandbyReady && reason === STANDING_BY)),
      ],
      stopped: controllers.stopped.then(() => this.#replica?.stopped),
    };
  }

  async #start(hooks: readonly AdmissionHook[], settings: WebhookSettings): Promise<void> {
    const [runtime, client, options] = [this.#runtime, this.client, this.#options];
    const address = listenAddressFor(settings, client.server);
    const server = new WebhookServer(
      reviewHandler(runtime, client, () => this.#hooks),
      (reason) => runtime.log.write('warn', 'bad webhook request', { reason }),
    );
    const port = await server.listen(address);
    const endpoint = endpointFor(settings, { ...address, port });
    const name = endpoint.service ? configurationNameFor(endpoint.service) : localName(hooks, options.namespace);
    runtime.log.write('info', 'serving webhooks', { port, url: endpoint.url?.origin, configuration: name });
    this.#hooks = hooks;
    const fieldManagers = [CONTROLLER_FIELD_MANAGER, ...(options.applyManager ? [options.applyManager] : [])];
    this.#replica = new Replica(runtime, client, {
      ...options,
      fieldManagers,
      name,
      endpoint,
      server,
      hooks: () => this.#hooks,
    });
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
        if (!client.signal?.aborted)
          this.#runtime.log.write('warn', 'cannot remove the webhooks', { name, error: messageOf(error) });
      }
  }
}

/** The same at each start, so that a process replaces what a killed one has left, and not what another operator has made. */
function localName(hooks: readonly AdmissionHook[], namespace: string | undefined): string {
  const [first = '', ...rest] = [
    ...new Set(hooks.map(({ name, rule }) => `${name} ${rule.kind} ${rule.apiVersion}`)),
  ].sort();
  const digest = hash('sha256', JSON.stringify([first, rest, namespace]), 'hex').slice(0, 8);
  return `${first.split(' ')[0]}-${digest}.local.trueup.dev`;
}

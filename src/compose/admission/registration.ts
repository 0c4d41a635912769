// Keeps the webhook configurations in step with the hooks and the certificates. Only the leader does this: during a
// rolling update, replicas have different hooks.

import { hash } from 'node:crypto';
import { allOrProblems } from '../../base/async.ts';
import { problemsOf, TrueupError, type Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import { kindResolver, NotServedError, type KindResolver } from '../../kube/kind-resolver.ts';
import { whoAmI } from '../../kube/whoami.ts';
import { equal, type JsonObject } from '../../objects/data/values.ts';
import { joinApiVersion } from '../../objects/identity.ts';
import type { KubeObject, OwnerReference } from '../../objects/types.ts';
import { rateLimiter, type Log } from '../../runtime/index.ts';
import { removeConfiguration, writeConfiguration } from './configurations.ts';
import type { Self } from './exemptions.ts';
import { HOOK_TYPES, type AdmissionHook, type HookType } from './hook.ts';
import { untilInForce } from './probe.ts';
import { CONFIGURATIONS, probeWebhook, webhookFor, type Endpoint } from './webhooks.ts';

export interface RegistrationOptions {
  /** Of both configurations. */
  readonly name: string;
  readonly endpoint: Endpoint;
  /** The only namespace that the process works in. */
  readonly namespace: string | undefined;
  /** Where the process may create Leases. */
  readonly leaseNamespace: string;
  readonly fieldManagers: readonly string[];
  readonly cache: InformerCache;
  readonly log: Log;
  readonly owners: () => Promise<OwnerReference[]>;
}

/** Of two processes outside the cluster that run the same file, the one that has started later keeps the configurations. */
const STARTED_ANNOTATION = 'trueup.dev/started';
/** Without this, AKS adds to the selectors each time that they are written. */
const AKS_ANNOTATION = { 'admissions.enforcer/disabled': 'true' };
/** In case something else keeps changing them back. */
const WRITE_RATE = { perSecond: 1, burst: 20 };

/** One term as the leader. */
export class Registration {
  readonly client: Client;
  readonly #options: RegistrationOptions;
  readonly #writer: Client;
  readonly #kinds: KindResolver;
  readonly #probed = new Map<HookType, string>();
  #self: Self | undefined;
  #started: number | undefined;

  constructor(client: Client, options: RegistrationOptions) {
    this.client = client;
    this.#options = options;
    this.#writer = client.with({ limit: rateLimiter(WRITE_RATE, client.clock) });
    this.#kinds = kindResolver(client);
  }

  /**
   * Throws unless the configurations are in step. Returns whether it had to write, and the problems of the hooks that
   * cannot be called as things are, which hold up no other.
   */
  async sync(hooks: readonly AdmissionHook[], caBundle: string): Promise<{ hasWritten: boolean; problems: Problem[] }> {
    if (this.#options.endpoint.url) this.#claim();
    const self = (this.#self ??= await this.#identify());
    const target = { endpoint: this.#options.endpoint, caBundle };
    const problems: Problem[] = [];
    const entries: { type: HookType; webhook: JsonObject }[] = [];
    for (const hook of hooks) {
      const plural = await this.#pluralOf(hook).catch((error: unknown) => {
        if (!(error instanceof NotServedError)) throw error;
        problems.push(
          ...problemsOf(error).map((one) => ({ ...one, message: `${hook.type} ${hook.name}: ${one.message}` })),
        );
        // So that the hook is most likely in force from the moment that its kind is installed.
        return hook.rule.resource;
      });
      entries.push({ type: hook.type, webhook: webhookFor(hook, plural, target, self) });
    }
    const written = await allOrProblems(
      HOOK_TYPES.map((type) =>
        this.#syncOne(
          type,
          entries.flatMap((one) => (one.type === type ? [one.webhook] : [])),
          caBundle,
        ),
      ),
    );
    return { hasWritten: written.includes(true), problems };
  }

  /** Removes the configurations that lead to this very process. Those of a Service stay, for its other replicas. */
  async withdraw(client: Client): Promise<void> {
    if (this.#started === undefined) return;
    const remove = async (type: HookType): Promise<void> => {
      const live = await client.get(CONFIGURATIONS[type], { name: this.#options.name }, { metadataOnly: true });
      if (live && startOf(live) === this.#started) await removeConfiguration(client, undefined, type, live);
    };
    await allOrProblems(HOOK_TYPES.map(remove));
  }

  #live(type: HookType): KubeObject | undefined {
    return this.#options.cache.get(CONFIGURATIONS[type], { name: this.#options.name });
  }

  #claim(): void {
    const latest = Math.max(...HOOK_TYPES.map((type) => startOf(this.#live(type))));
    this.#started ??= Math.max(Math.floor(this.client.clock.now()), latest + 1);
    if (latest > this.#started)
      throw new TrueupError({
        code: 'AlreadyOwned',
        message: `another process has taken over the webhook configurations ${this.#options.name}`,
        hint: 'stop the other process; if it has already stopped, restart this process',
      });
  }

  async #identify(): Promise<Self> {
    const { endpoint, namespace, fieldManagers } = this.#options;
    const username = await whoAmI(this.client);
    if (!username)
      throw new TrueupError({
        code: 'Rejected',
        message:
          "the API server does not report this process's user name, so the process's own writes cannot be exempted from its webhooks",
      });
    const isOwnAccount = endpoint.service && username.startsWith('system:serviceaccount:');
    return { username, namespace, service: endpoint.service, fieldManagers: isOwnAccount ? undefined : fieldManagers };
  }

  /** A wrong guess would give a webhook that is never called, and no error. */
  async #pluralOf({ rule }: AdmissionHook): Promise<string> {
    const { plural, namespaced, kind } = await this.#kinds.resolve(rule);
    if (namespaced || !this.#options.namespace) return plural;
    throw new NotServedError({
      code: 'ClusterScopedKind',
      message: `${kind} is cluster-scoped, so a process that is limited to one namespace cannot use it`,
    });
  }

  async #syncOne(type: HookType, ofHooks: JsonObject[], caBundle: string): Promise<boolean> {
    const { name, endpoint, cache, log, leaseNamespace } = this.#options;
    const [live, about] = [this.#live(type), { object: `${CONFIGURATIONS[type].kind} ${name}` }];
    if (ofHooks.length === 0) {
      if (!live) return false;
      await removeConfiguration(this.#writer, cache, type, live);
      log.write('info', 'webhooks removed', about);
      return true;
    }
    // The API server cannot call a Service before the Pod is ready, so there a probe could not decide readiness.
    const token = endpoint.url && hash('sha256', JSON.stringify(ofHooks), 'hex').slice(0, 16);
    const webhooks = token ? [...ofHooks, probeWebhook(type, token, { endpoint, caBundle })] : ofHooks;
    const isStale = !live || !equal(live.webhooks, webhooks) || startOf(live) < (this.#started ?? 0);
    if (isStale) {
      this.#probed.delete(type);
      await writeConfiguration(this.#writer, cache, type, await this.#configuration(type, webhooks, live), live);
      log.write('info', 'webhooks registered', { ...about, hooks: ofHooks.length });
    }
    if (endpoint.url && token && this.#probed.get(type) !== token) {
      await untilInForce(this.client, leaseNamespace, token, endpoint.url);
      this.#probed.set(type, token);
    }
    return isStale;
  }

  async #configuration(type: HookType, webhooks: JsonObject[], live: KubeObject | undefined): Promise<KubeObject> {
    const { name, owners } = this.#options;
    const resource = CONFIGURATIONS[type];
    const started = this.#started && { [STARTED_ANNOTATION]: new Date(this.#started).toISOString() };
    const metadata = {
      name,
      labels: { ...live?.metadata.labels, 'app.kubernetes.io/name': 'trueup' },
      annotations: { ...live?.metadata.annotations, ...AKS_ANNOTATION, ...started },
      ownerReferences: await owners(),
    };
    return { apiVersion: joinApiVersion(resource), kind: resource.kind, metadata, webhooks };
  }
}

function startOf(configuration: KubeObject | undefined): number {
  return Date.parse(configuration?.metadata.annotations?.[STARTED_ANNOTATION] ?? '') || 0;
}

// What every process with admission hooks does, leader or not: it serves them, with the certificate that the API
// server trusts. While it leads, it also renews that certificate and keeps the configurations in step.

import { untilAborted } from '../../base/async.ts';
import { onAbort } from '../../base/clock.ts';
import { describeProblem, failOn, messageOf, problemsOf } from '../../base/errors.ts';
import { ConflictError } from '../../engine/index.ts';
import { tolerate } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import type { InformerCache } from '../../kube/informer-cache.ts';
import { isNewVersion } from '../../kube/shared-informer.ts';
import { listAt, stringAt } from '../../objects/data/values.ts';
import { joinApiVersion } from '../../objects/identity.ts';
import type { OwnerReference } from '../../objects/types.ts';
import { ReportedError, type Runtime, type WorkQueue } from '../../runtime/index.ts';
import { CertificateStore } from './certificate-store.ts';
import { bundleOf, expiryOf, renewalOf, type Certificates } from './certificates.ts';
import { HOOK_TYPES, type AdmissionHook } from './hook.ts';
import { CLUSTER_ROLES } from './install.ts';
import { Registration, type RegistrationOptions } from './registration.ts';
import type { WebhookServer } from './server.ts';
import { CONFIGURATIONS } from './webhooks.ts';

export interface ReplicaOptions extends Omit<RegistrationOptions, 'cache' | 'log' | 'owners'> {
  readonly server: WebhookServer;
  readonly hooks: () => readonly AdmissionHook[];
}

const KEY = 'webhooks';
/** How long a replica with no certificate lets the others restore a lost Secret, before it makes a new one. */
const RESTORE_WAIT = 2000;
/** At start, the controller is still applying the CRD of its parent. */
const QUIET_START = 3000;
const LAST_WRITE_TIMEOUT = 2000;
const LAST_REQUEST_TIMEOUT = 5000;

export class Replica {
  /** Resolves once the client's signal has been aborted, and the last request has been answered. */
  readonly stopped: Promise<void>;
  readonly #client: Client;
  readonly #options: ReplicaOptions & RegistrationOptions;
  readonly #cache: InformerCache;
  readonly #store: CertificateStore;
  readonly #queue: WorkQueue;
  readonly #startedAt: number;
  #registration: Registration | undefined;
  #withdrawn: Promise<void> | undefined;
  /** The hooks that are known to be registered. */
  #registered: readonly AdmissionHook[] | undefined;
  /** Since when the Secret and the configurations have held these certificates. */
  #inForce: { readonly state: string; readonly since: number } | undefined;
  #secretLostAt: number | undefined;
  #failure: string | undefined;
  #logged: string | undefined;

  constructor(runtime: Runtime, client: Client, options: ReplicaOptions) {
    const { clock, signal = new AbortController().signal } = client;
    this.#client = client;
    this.#startedAt = clock.now();
    this.#cache = runtime.informerCache(client, {
      onSync: () => this.refresh(),
      onChange: (object, old) => isNewVersion(object, old) && this.refresh(),
    });
    this.#options = { ...options, cache: this.#cache, log: runtime.log, owners: () => this.#owners() };
    this.#store = new CertificateStore(this.#options);
    for (const type of HOOK_TYPES) this.#cache.informerFor(CONFIGURATIONS[type], { name: options.name });
    const pace = { clock, signal, workers: 1, firstBackoff: 50, longestBackoff: 10_000 };
    this.#queue = runtime.queue(KEY, { ...pace, handle: () => this.#reconcile(), onError: () => {} });
    this.refresh();

    const expiry = () =>
      this.#store.certificates ? [[{}, expiryOf(this.#store.certificates.current) / 1000] as const] : [];
    runtime.gauge(
      'trueup_admission_certificate_expiry_timestamp_seconds',
      'When the served certificate expires.',
      [],
      expiry,
      signal,
    );
    this.stopped = untilAborted(signal).then(async () => {
      await this.#queue.untilIdle();
      await this.#withdrawn;
      await options.server.close(LAST_REQUEST_TIMEOUT);
    });
  }

  /** To be called when the hooks have changed. */
  refresh(): void {
    this.#queue.add(KEY);
  }

  /** Until the client's signal is aborted. */
  lead(client: Client): void {
    const registration = new Registration(client, this.#options);
    [this.#registration, this.#registered, this.#inForce] = [registration, undefined, undefined];
    this.refresh();
    onAbort(client.signal, () => {
      if (this.#registration === registration) this.#registration = undefined;
      this.#withdrawn = this.#withdraw(registration);
    });
  }

  unready(): string[] {
    const current = this.#store.certificates?.current;
    const reason = (): string | undefined => {
      if (this.#failure && (this.#registration || !current)) return this.#failure;
      if (!current) return 'there is no certificate yet';
      if (this.#client.clock.now() >= expiryOf(current)) return 'the certificate has expired';
      if (this.#registration && this.#registered !== this.#options.hooks()) return 'they are not registered yet';
      return this.#options.endpoint.service && !this.#isTrusted(current.cert)
        ? 'the caBundle lacks the certificate'
        : undefined;
    };
    return [reason()].flatMap((text) => (text ? `webhooks: ${text}` : []));
  }

  #webhooks(): unknown[] {
    return HOOK_TYPES.flatMap((type) =>
      listAt(this.#cache.get(CONFIGURATIONS[type], { name: this.#options.name }), 'webhooks'),
    );
  }

  #isTrusted(cert: string): boolean {
    return this.#webhooks().every((webhook) => atob(stringAt(webhook, 'clientConfig.caBundle') ?? '').includes(cert));
  }

  async #reconcile(): Promise<void> {
    const registration = this.#registration;
    try {
      await Promise.all(
        this.#cache.informers().flatMap((one) => (one.hasSynced ? [] : this.#cache.waitForCacheSync(one))),
      );
      await this.#syncCertificates(registration);
      if (registration && this.#store.certificates) await this.#register(registration, this.#store.certificates);
      this.#failure = this.#logged = undefined;
    } catch (error) {
      if (!(error instanceof ConflictError) && !(registration?.client ?? this.#client).signal?.aborted)
        this.#report(error);
      throw new ReportedError();
    }
  }

  /** Any replica makes up for a missing certificate: the leader may be an older one, which has no hooks. */
  async #syncCertificates(registration: Registration | undefined): Promise<void> {
    const { clock, timings } = this.#client;
    const store = this.#store;
    const isStored = store.read();
    this.#secretLostAt = isStored ? undefined : (this.#secretLostAt ?? clock.now());
    const wait = (this.#secretLostAt ?? -Infinity) + RESTORE_WAIT - clock.now();
    if (wait > 0 && !store.certificates && this.#options.endpoint.service && this.#webhooks().length > 0)
      return this.#queue.addAfter(KEY, wait);
    if (store.certificates) this.#options.server.serve(store.certificates.current);
    if (isStored && !registration) return;
    const inForce =
      store.certificates && this.#inForce?.state === stateOf(store.certificates) ? this.#inForce : undefined;
    const isSettled =
      inForce !== undefined && this.#isTrustedInFull() && clock.now() >= inForce.since + timings.certificateOverlap;
    await store.renew(registration?.client ?? this.#client, isSettled);
    if (store.certificates) this.#options.server.serve(store.certificates.current);
  }

  #isTrustedInFull(): boolean {
    return this.#store.certificates !== undefined && this.#isTrusted(bundleOf(this.#store.certificates));
  }

  async #register(registration: Registration, certificates: Certificates): Promise<void> {
    const { clock, timings } = this.#client;
    const [hooks, state] = [this.#options.hooks(), stateOf(certificates)];
    const { hasWritten, problems } = await registration.sync(hooks, bundleOf(certificates));
    if (hasWritten || this.#inForce?.state !== state) this.#inForce = { state, since: clock.now() };
    const isRotating = certificates.next ?? certificates.previous;
    const due = isRotating
      ? this.#inForce.since + timings.certificateOverlap
      : renewalOf(certificates.current, timings.certificateLifetime);
    this.#queue.addAfter(KEY, Math.max(due - clock.now(), 1));
    failOn(problems);
    if (hooks.length > 0 && this.#registered !== hooks)
      this.#options.log.write('info', 'webhooks ready', {
        hooks: hooks.map(({ type, name }) => `${type} ${name}`).join(', '),
      });
    this.#registered = hooks;
  }

  #report(error: unknown): void {
    const problems = problemsOf(error);
    this.#failure = problems.map(describeProblem).join('; ');
    const isEarly = this.#client.clock.now() < this.#startedAt + QUIET_START;
    if (this.#failure === this.#logged || (isEarly && problems.every(({ code }) => code === 'KindNotServed'))) return;
    this.#logged = this.#failure;
    this.#options.log.write('error', 'webhooks are not in order', { problems });
  }

  /** The installation's ClusterRole. When that is deleted, the garbage collector removes what the process has made. */
  async #owners(): Promise<OwnerReference[]> {
    const { endpoint, name } = this.#options;
    const role =
      endpoint.service &&
      (await this.#client.get(CLUSTER_ROLES, { name }, { metadataOnly: true }).catch(tolerate(403)));
    return role?.metadata.uid
      ? [{ apiVersion: joinApiVersion(CLUSTER_ROLES), kind: CLUSTER_ROLES.kind, name, uid: role.metadata.uid }]
      : [];
  }

  async #withdraw(registration: Registration): Promise<void> {
    await this.#queue.untilIdle();
    await registration
      .withdraw(this.#client.detached().with({ signal: AbortSignal.timeout(LAST_WRITE_TIMEOUT) }))
      .catch((error: unknown) =>
        this.#options.log.write('warn', 'cannot remove the webhooks', {
          name: this.#options.name,
          error: messageOf(error),
        }),
      );
  }
}

function stateOf(certificates: Certificates): string {
  return certificates.current.cert + bundleOf(certificates);
}

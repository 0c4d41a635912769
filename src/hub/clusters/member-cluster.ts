// One member cluster: follows the Secret with its credentials, and probes its health.

import { childController, inBackground, withTimeout } from '../../base/async.ts';
import { describeProblem, messageOf, problemsOf, TrueupError } from '../../base/errors.ts';
import { kubeconfigIn } from '../../kube/auth/kubeconfig-secret.ts';
import type { RestConfig } from '../../kube/auth/kubeconfig.ts';
import { InformerCache } from '../../kube/informer-cache.ts';
import { SECRETS } from '../../kube/resource.ts';
import type { EventHandler } from '../../kube/shared-informer.ts';
import { clusterUid } from '../../kube/uids.ts';
import { conditionFor, type ConditionUpdate } from '../../objects/conditions.ts';
import { equal } from '../../objects/data/values.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { ClusterObject } from '../api/types.ts';
import type { HubContext } from '../context.ts';
import { ClusterClient, type ClusterClientHandler } from './cluster-client.ts';
import { ClusterHealth } from './health.ts';

export interface MemberClusterHandler extends ClusterClientHandler {
  readonly onReadyChange: () => void;
  /** Another name for the cluster with this UID, if the hub has one. */
  readonly duplicateOf: (uid: string) => string | undefined;
}

const PROBE_TIMEOUT = 5000;

export class MemberCluster {
  readonly name: string;
  /** As it was when the hub first saw it with this `secretRef`. */
  readonly cluster: ClusterObject;
  /** Undefined until the probes have decided. */
  readyCondition: ConditionUpdate | undefined;
  /** Kept while the member is down, so that its informers go on where they stopped. */
  clusterClient: ClusterClient | undefined;
  uid: string | undefined;
  readonly #hub: HubContext;
  readonly #handler: MemberClusterHandler;
  readonly #stop: AbortController;
  #config: RestConfig | undefined;
  /** The credentials that worked until their Secret was deleted. */
  #deletedConfig: RestConfig | undefined;

  constructor(hub: HubContext, cluster: ClusterObject, handler: MemberClusterHandler) {
    const { secretRef } = cluster.spec;
    this.name = cluster.metadata.name;
    this.cluster = cluster;
    this.#stop = childController(hub.signal);
    this.#hub = { ...hub, signal: this.#stop.signal };
    this.#handler = handler;
    const onSecret: EventHandler = {
      onChange: (secret) => this.#connect(secret),
      onSync: (informer) => this.#connect(informer.get(secretRef)),
      onError: (error, { hasSynced }) => hasSynced || this.#setReady(false, 'InvalidCredentials', messageOf(error)),
    };
    const client = hub.client.with({ signal: this.#stop.signal });
    const secrets = new InformerCache(client, onSecret, hub.runtime.informerPool);
    secrets.informerFor(SECRETS, { namespace: secretRef.namespace, name: secretRef.name });
  }

  /** Undefined unless the member is ready. */
  get readyClient(): ClusterClient | undefined {
    return this.readyCondition?.holds ? this.clusterClient : undefined;
  }

  /**
   * For cleaning up once the Cluster is deleted. Its Secret is usually deleted with it, and that event may arrive
   * first, so this falls back on the last credentials that worked.
   */
  cleanupClient(): ClusterClient | undefined {
    if (this.readyClient || !this.#deletedConfig) return this.readyClient;
    return new ClusterClient(this.#hub, this.#deletedConfig, this.#handler);
  }

  /** The status for the member's Cluster object, once its readiness is known. */
  statusFor(cluster: ClusterObject, now: number): object | undefined {
    if (!this.readyCondition) return undefined;
    return {
      observedGeneration: cluster.metadata.generation,
      server: this.clusterClient?.server,
      uid: this.uid ?? cluster.status?.uid,
      conditions: [conditionFor(cluster, this.readyCondition, now)],
    };
  }

  stop(): void {
    this.#stop.abort();
  }

  #connect(secret: KubeObject | undefined): void {
    const { namespace, name, key } = this.cluster.spec.secretRef;
    this.#deletedConfig = secret ? undefined : (this.#deletedConfig ?? (this.readyClient && this.#config));
    try {
      if (!secret)
        throw new TrueupError({ code: 'NotFound', message: `the Secret ${namespace}/${name} does not exist` });
      const current = kubeconfigIn(secret, key, this.#hub.settings)();
      const config = { ...current, context: this.name, namespace: 'default' };
      if (equal(config, this.#config)) return;
      this.#disconnect();
      this.clusterClient = new ClusterClient(this.#hub, config, this.#handler);
      [this.#config, this.readyCondition] = [config, undefined];
      void inBackground(this.#keepProbing(this.clusterClient));
    } catch (error) {
      this.#disconnect();
      const problems = problemsOf(error).map(this.#hub.settings.reword);
      this.#setReady(false, 'InvalidCredentials', problems.map(describeProblem).join('\n'));
    }
  }

  #disconnect(): void {
    this.clusterClient?.close();
    this.clusterClient = this.#config = this.uid = undefined;
  }

  /** Runs until the client is closed. */
  async #keepProbing(clusterClient: ClusterClient): Promise<never> {
    const { clock, signal } = clusterClient.client;
    const { probeInterval } = this.#hub.settings;
    const health = new ClusterHealth();
    for (;;) {
      const answer = await this.#probe(clusterClient).catch((error: unknown) => ({ failure: messageOf(error) }));
      signal?.throwIfAborted();
      const hasChanged = health.record(!('failure' in answer));
      if ('failure' in answer) {
        if (hasChanged) this.#setReady(false, 'Unreachable', answer.failure);
      } else if (health.isUp) {
        // Two names for one cluster would each overwrite the other's copies.
        const duplicate = answer.uid && this.#handler.duplicateOf(answer.uid);
        this.uid = duplicate ? undefined : answer.uid;
        if (duplicate) this.#setReady(false, 'Duplicate', `it is the same cluster as ${duplicate}`);
        else this.#setReady(true, 'Reachable', '');
      }
      await clock.sleep(health.isUp === undefined ? probeInterval / 5 : probeInterval, signal);
    }
  }

  /** Reads an object, which unlike /readyz proves that the credentials and the storage work. */
  async #probe({ client }: ClusterClient): Promise<{ uid: string | undefined } | { failure: string }> {
    const ask = async (signal: AbortSignal) => ({ uid: await clusterUid(client.with({ signal, retryTimeout: 0 })) });
    return (await withTimeout(client.clock, PROBE_TIMEOUT, client.signal, ask)) ?? { failure: 'it does not answer' };
  }

  #setReady(holds: boolean, reason: string, message: string): void {
    const readyCondition = { type: 'Ready', holds, reason, message };
    if (equal(readyCondition, this.readyCondition)) return;
    this.readyCondition = readyCondition;
    const fields = { cluster: this.name, error: message || undefined };
    this.#hub.runtime.log.write(holds ? 'info' : 'warn', holds ? 'cluster ready' : 'cluster not ready', fields);
    if (!holds) this.#hub.events.record(this.cluster, 'Warning', reason, message);
    this.#handler.onReadyChange();
  }
}

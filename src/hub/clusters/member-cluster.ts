// One Cluster: its credentials as they change, and whether it answers.

import { childController, inBackground, withTimeout } from '../../base/async.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { RestConfig } from '../../kube/auth/kubeconfig.ts';
import { fieldIs, SECRETS } from '../../kube/resource.ts';
import { clusterUid } from '../../kube/uids.ts';
import type { ConditionUpdate } from '../../objects/conditions.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import { Informer } from '../../kube/informer.ts';
import type { ClusterObject } from '../api/types.ts';
import type { HubContext } from '../context.ts';
import { targetFromSecret } from './credentials.ts';
import { ClusterHealth } from './health.ts';
import { ClusterClient, type ClusterClientHandler } from './cluster-client.ts';

export interface MemberClusterHandler extends ClusterClientHandler {
  readonly onReadyChange: () => void;
  /** The name under which the cluster of this UID is known already, if it is. */
  readonly duplicateOf: (uid: string) => string | undefined;
}

const PROBE_TIMEOUT = 5000;

export class MemberCluster {
  readonly name: string;
  readonly secretRef: ClusterObject['spec']['secretRef'];
  /** Undefined until it is known. */
  readyCondition: ConditionUpdate | undefined;
  /** Also while it does not answer, for what was last seen there. */
  clusterClient: ClusterClient | undefined;
  uid: string | undefined;
  readonly #hub: HubContext;
  readonly #handler: MemberClusterHandler;
  readonly #stop: AbortController;
  #target: RestConfig | undefined;
  /** The credentials that worked until their Secret went. */
  #deletedTarget: RestConfig | undefined;

  constructor(hub: HubContext, { metadata, spec: { secretRef } }: ClusterObject, handler: MemberClusterHandler) {
    this.name = metadata.name;
    this.secretRef = secretRef;
    this.#stop = childController(hub.signal);
    this.#hub = { ...hub, signal: this.#stop.signal };
    this.#handler = handler;
    const informer = new Informer(hub.client.with({ signal: this.#stop.signal }), SECRETS, {
      namespace: secretRef.namespace,
      fieldSelector: fieldIs('metadata.name', secretRef.name),
    });
    informer.subscribe({
      changed: (secret) => informer.hasSynced && this.#connect(secret),
      listed: () => this.#connect(informer.get(secretRef)),
      failed: (error) => informer.hasSynced || this.#setReady(false, 'InvalidCredentials', messageOf(error)),
    });
  }

  /** Its link, if it may be written to. */
  get readyClient(): ClusterClient | undefined {
    return this.readyCondition?.holds ? this.clusterClient : undefined;
  }

  /** For a last word. Its Cluster and its Secret are mostly deleted together, and either may be heard of first. */
  cleanupClient(): ClusterClient | undefined {
    return (
      this.readyClient ?? (this.#deletedTarget && new ClusterClient(this.#hub, this.#deletedTarget, this.#handler))
    );
  }

  stop(): void {
    this.#stop.abort();
  }

  #connect(secret: KubeObject | undefined): void {
    const { namespace, name, key } = this.secretRef;
    this.#deletedTarget = secret ? undefined : (this.#deletedTarget ?? (this.readyClient && this.#target));
    try {
      if (!secret) throw new TrueupError(`the Secret ${namespace}/${name} does not exist`);
      const target = targetFromSecret(this.name, secret, key, this.#hub.settings);
      if (equal(target, this.#target)) return;
      this.#disconnect();
      this.clusterClient = new ClusterClient(this.#hub, target, this.#handler);
      [this.#target, this.readyCondition] = [target, undefined];
      void inBackground(this.#keepProbing(this.clusterClient));
    } catch (error) {
      this.#disconnect();
      this.#setReady(false, 'InvalidCredentials', messageOf(error));
    }
  }

  #disconnect(): void {
    this.clusterClient?.close();
    this.clusterClient = this.#target = this.uid = undefined;
  }

  /** Ends when the link is closed. */
  async #keepProbing(clusterClient: ClusterClient): Promise<never> {
    const { clock, signal } = clusterClient.client;
    const { probeInterval } = this.#hub.settings;
    for (
      const health = new ClusterHealth();
      ;
      await clock.sleep(health.isUp === undefined ? probeInterval / 5 : probeInterval, signal)
    ) {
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
    }
  }

  /** It needs the credentials and the storage to work, as /readyz does not. */
  async #probe({ client }: ClusterClient): Promise<{ uid: string | undefined } | { failure: string }> {
    const ask = async (signal: AbortSignal) => ({ uid: await clusterUid(client.with({ signal, retryTimeout: 0 })) });
    return (await withTimeout(client.clock, PROBE_TIMEOUT, client.signal, ask)) ?? { failure: 'it does not answer' };
  }

  #setReady(holds: boolean, reason: string, message: string): void {
    const readyCondition = { type: 'Ready', holds, reason, message };
    if (equal(readyCondition, this.readyCondition)) return;
    this.readyCondition = readyCondition;
    this.#handler.onReadyChange();
  }
}

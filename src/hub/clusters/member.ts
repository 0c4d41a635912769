// One Cluster: its credentials as they change, and whether it answers.

import { childController, inBackground, inTime } from '../../base/async.ts';
import { messageOf, TrueupError } from '../../base/errors.ts';
import type { Target } from '../../kube/auth/kubeconfig.ts';
import { fieldIs, SECRETS } from '../../kube/resource.ts';
import { clusterUid } from '../../kube/uids.ts';
import type { ConditionUpdate } from '../../objects/conditions.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import { Informer } from '../../kube/informer.ts';
import type { ClusterObject } from '../api/types.ts';
import type { Shared } from '../shared.ts';
import { targetFrom } from './access.ts';
import { Health } from './health.ts';
import { Link, type LinkObserver } from './link.ts';

export interface MemberObserver extends LinkObserver {
  readonly standingChanged: () => void;
  /** The name under which the cluster of this UID is known already, if it is. */
  readonly twinOf: (uid: string) => string | undefined;
}

const PROBE_PATIENCE = 5000;

export class Member {
  readonly name: string;
  readonly secretRef: ClusterObject['spec']['secretRef'];
  /** Undefined until it is known. */
  standing: ConditionUpdate | undefined;
  /** Also while it does not answer, for what was last seen there. */
  link: Link | undefined;
  uid: string | undefined;
  readonly #shared: Shared;
  readonly #observer: MemberObserver;
  readonly #stop: AbortController;
  #target: Target | undefined;
  /** The credentials that worked until their Secret went. */
  #withdrawn: Target | undefined;

  constructor(shared: Shared, { metadata, spec: { secretRef } }: ClusterObject, observer: MemberObserver) {
    this.name = metadata.name;
    this.secretRef = secretRef;
    this.#stop = childController(shared.signal);
    this.#shared = { ...shared, signal: this.#stop.signal };
    this.#observer = observer;
    const informer = new Informer(shared.client.with({ signal: this.#stop.signal }), SECRETS, {
      namespace: secretRef.namespace,
      fieldSelector: fieldIs('metadata.name', secretRef.name),
    });
    informer.subscribe({
      changed: (secret) => informer.hasSynced && this.#connect(secret),
      listed: () => this.#connect(informer.get(secretRef)),
      failed: (error) => informer.hasSynced || this.#stand(false, 'InvalidCredentials', messageOf(error)),
    });
  }

  /** Its link, if it may be written to. */
  get readyLink(): Link | undefined {
    return this.standing?.holds ? this.link : undefined;
  }

  /** For a last word. Its Cluster and its Secret are mostly deleted together, and either may be heard of first. */
  partingLink(): Link | undefined {
    return this.readyLink ?? (this.#withdrawn && new Link(this.#shared, this.#withdrawn, this.#observer));
  }

  stop(): void {
    this.#stop.abort();
  }

  #connect(secret: KubeObject | undefined): void {
    const { namespace, name, key } = this.secretRef;
    this.#withdrawn = secret ? undefined : (this.#withdrawn ?? (this.readyLink && this.#target));
    try {
      if (!secret) throw new TrueupError(`the Secret ${namespace}/${name} does not exist`);
      const target = targetFrom(this.name, secret, key, this.#shared.settings);
      if (equal(target, this.#target)) return;
      this.#disconnect();
      this.link = new Link(this.#shared, target, this.#observer);
      [this.#target, this.standing] = [target, undefined];
      void inBackground(this.#keepProbing(this.link));
    } catch (error) {
      this.#disconnect();
      this.#stand(false, 'InvalidCredentials', messageOf(error));
    }
  }

  #disconnect(): void {
    this.link?.close();
    this.link = this.#target = this.uid = undefined;
  }

  /** Ends when the link is closed. */
  async #keepProbing(link: Link): Promise<never> {
    const { clock, signal } = link.client;
    const { probeInterval } = this.#shared.settings;
    for (
      const health = new Health();
      ;
      await clock.sleep(health.isUp === undefined ? probeInterval / 5 : probeInterval, signal)
    ) {
      const answer = await this.#probe(link).catch((error: unknown) => ({ failure: messageOf(error) }));
      signal?.throwIfAborted();
      const hasChanged = health.record(!('failure' in answer));
      if ('failure' in answer) {
        if (hasChanged) this.#stand(false, 'Unreachable', answer.failure);
      } else if (health.isUp) {
        // Two names for one cluster would each overwrite the other's copies.
        const twin = answer.uid && this.#observer.twinOf(answer.uid);
        this.uid = twin ? undefined : answer.uid;
        if (twin) this.#stand(false, 'Duplicate', `it is the same cluster as ${twin}`);
        else this.#stand(true, 'Reachable', '');
      }
    }
  }

  /** It needs the credentials and the storage to work, as /readyz does not. */
  async #probe({ client }: Link): Promise<{ uid: string | undefined } | { failure: string }> {
    const ask = async (signal: AbortSignal) => ({ uid: await clusterUid(client.with({ signal, retryTimeout: 0 })) });
    return (await inTime(client.clock, PROBE_PATIENCE, client.signal, ask)) ?? { failure: 'it does not answer' };
  }

  #stand(holds: boolean, reason: string, message: string): void {
    const standing = { type: 'Ready', holds, reason, message };
    if (equal(standing, this.standing)) return;
    this.standing = standing;
    this.#observer.standingChanged();
  }
}

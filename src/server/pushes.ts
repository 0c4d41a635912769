// A webhook reaches one replica, which tells the others by annotating a Lease that they all watch.

import { randomUUID } from 'node:crypto';
import { bookkeepingManager } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { LEASES } from '../kube/resource.ts';
import type { Replicas } from './replicas.ts';

/** `REPOSITORY NONCE` */
const PUSH_ANNOTATION = 'trueup.dev/push';

export class Pushes {
  readonly #client: Client;
  readonly #replicas: Replicas;
  readonly #listeners: ((repository: string) => void)[] = [];

  constructor(client: Client, replicas: Replicas) {
    [this.#client, this.#replicas] = [client, replicas];
    replicas.leases.addEventHandler({
      onChange: (lease, old) => {
        const push = lease?.metadata.annotations?.[PUSH_ANNOTATION];
        const isNews = push !== old?.metadata.annotations?.[PUSH_ANNOTATION] && lease?.metadata.name !== replicas.self;
        if (push && isNews) this.#tell(push.split(' ')[0] ?? '');
      },
    });
  }

  onPush(listener: (repository: string) => void): void {
    this.#listeners.push(listener);
  }

  /** Never fails, since a replica that is not told finds the push at its next poll. */
  async announce(repository: string): Promise<void> {
    const { leases, self } = this.#replicas;
    this.#tell(repository);
    const own = leases.get({ namespace: leases.options.namespace, name: self });
    if (!own || this.#replicas.alive()?.length === 1) return;
    const annotations = { [PUSH_ANNOTATION]: `${repository} ${randomUUID()}` };
    await bookkeepingManager(this.#client.with({ retryTimeout: 2000 }))
      .patch(LEASES, own, { metadata: { annotations } })
      .catch(() => {});
  }

  #tell(repository: string): void {
    for (const listener of this.#listeners) listener(repository);
  }
}

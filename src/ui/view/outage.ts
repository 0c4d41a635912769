// Remembers that a cluster does not answer, so that it does not hold up the news about the rest of its fleet.

import { TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { clusterUid } from '../../kube/uids.ts';

export class Outage {
  readonly #client: Client;
  readonly #onEnd: () => void;
  #known: { readonly reason: string; until: number; isChecking?: boolean } | undefined;

  constructor(client: Client, onEnd: () => void) {
    [this.#client, this.#onEnd] = [client, onEnd];
  }

  note(reason: string): void {
    this.#known = { reason, until: this.#expiry() };
  }

  /** Each call has the cluster tried again in the background, unless that is under way. */
  throwIfLasting(): void {
    const known = this.#known;
    if (!known || (!known.isChecking && this.#client.clock.now() > known.until)) return;
    if (!known.isChecking) {
      known.isChecking = true;
      clusterUid(this.#client).then(
        () => {
          this.#known = undefined;
          this.#onEnd();
        },
        () => Object.assign(known, { isChecking: false, until: this.#expiry() }),
      );
    }
    throw new TrueupError({ code: 'Unreachable', message: known.reason });
  }

  #expiry(): number {
    return this.#client.clock.now() + this.#client.timings.staleAfter;
  }
}

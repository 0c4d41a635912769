// Whoever writes an app's objects holds its Lease. Within one process, a run and drift repairs share it.

import { TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { Lease } from '../../kube/lease.ts';
import type { OwnerReference } from '../../objects/types.ts';
import { RECORD_OF_LABEL, type App } from '../model/app.ts';
import type { Progress } from '../model/progress.ts';

export type LeaseHandle = Pick<Lease, 'confirm' | 'release'>;

interface LeaseContext extends Pick<Progress, 'deadline'> {
  readonly client: Client;
  /** Called when the Lease is found to be held, and again if its holder changes. */
  readonly onHeld?: (holder: string) => void;
}

export class AppLease {
  readonly #app: App;
  #lease: Promise<Lease> | undefined;
  #released: Promise<void> = Promise.resolve();
  #holders = 0;

  constructor(app: App) {
    this.#app = app;
  }

  async hold(run: LeaseContext, ownerReferences: OwnerReference[] = []): Promise<LeaseHandle> {
    this.#holders++;
    const acquiring = (this.#lease ??= this.#released.then(() => this.#acquire(run, ownerReferences)));
    const release = async (): Promise<void> => {
      if (--this.#holders > 0) return;
      this.#lease = undefined;
      this.#released = acquiring.then((lease) => lease.release()).catch(() => {});
      await this.#released;
    };
    try {
      const lease = await acquiring;
      return { confirm: (signal) => lease.confirm(signal), release };
    } catch (error) {
      await release();
      throw error;
    }
  }

  #acquire({ client, onHeld, deadline }: LeaseContext, ownerReferences: OwnerReference[]): Promise<Lease> {
    const { namespace, parent: name, id } = this.#app;
    const end = deadline();
    let announced: string | undefined;
    return Lease.acquire(client, {
      metadata: { namespace, name, labels: { [RECORD_OF_LABEL]: id }, ownerReferences },
      onHeld: (holder) => {
        if (client.clock.now() >= end)
          throw new TrueupError({
            code: 'LeaseHeld',
            message: `another run, ${holder}, still holds the app's Lease`,
            hint: 'wait for the other run to finish, or allow more time',
          });
        if (holder !== announced) onHeld?.(holder);
        announced = holder;
      },
    });
  }
}

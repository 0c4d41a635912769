import { messageOf } from '../../base/errors.ts';
import { RECORD_OF_LABEL, syncRecordName } from '../../engine/index.ts';
import { hasStatus } from '../../kube/api-error.ts';
import { runHeartbeat } from '../../kube/heartbeat.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { Log } from '../../runtime/index.ts';
import type { SyncTarget } from '../options.ts';

/** Renews the Lease by which `trueup status` knows that a sync is alive. A leader's or a supervisor's Lease serves too. */
export class SyncHeartbeat {
  /** False while the server refuses the Lease. Readers must not take the sync for dead then. */
  isAllowed = true;
  readonly #target: SyncTarget;
  readonly #log: Log;
  readonly #onChange: () => void;
  #record: KubeObject | undefined;
  #running: Promise<void> | undefined;

  constructor(target: SyncTarget, log: Log, onChange: () => void) {
    this.#target = target;
    this.#log = log;
    this.#onChange = onChange;
  }

  /** The Lease is renewed only while the sync record exists, since it vouches for nothing else. */
  setRecord(record: KubeObject | undefined): void {
    const { client, config } = this.#target;
    this.#record = record;
    if (!record || config.leaderElect || config.supervisor || config.reportOnly) return;
    this.#running ??= runHeartbeat(client, {
      metadata: () => this.#metadata(),
      onAttempt: (error) => this.#onAttempt(error),
    });
  }

  async untilStopped(): Promise<void> {
    await this.#running;
  }

  /** The record owns the Lease, so that deleting the app also removes the Lease of a sync that was killed. */
  #metadata(): ObjectMeta | undefined {
    if (!this.#record) return undefined;
    const [{ app }, { name, uid = '' }] = [this.#target, this.#record.metadata];
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Secret', name, uid }];
    return { ...syncRecordName(app), labels: { [RECORD_OF_LABEL]: app.id }, ownerReferences };
  }

  #onAttempt(error: unknown): void {
    const isRefused = hasStatus(error, 400, 403, 422);
    if ((error !== undefined && !isRefused) || this.isAllowed !== isRefused) return;
    this.isAllowed = !isRefused;
    if (isRefused) this.#log.write('warn', 'cannot renew the Lease', { error: messageOf(error) });
    this.#onChange();
  }
}

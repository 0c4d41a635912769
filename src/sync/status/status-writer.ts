import { messageOf } from '../../base/errors.ts';
import { writeSyncStatus, type App, type SyncStatus } from '../../engine/index.ts';
import { hasStatus } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { WorkQueue, type Log } from '../../runtime/index.ts';

const DEBOUNCE = 100;

/** Stores a sync's status in the sync record, for `trueup status`. An unchanged status is not written again. */
export class StatusWriter {
  readonly #client: Client;
  readonly #app: App;
  readonly #status: () => SyncStatus | undefined;
  readonly #queue: WorkQueue;
  readonly #onAttempt: () => void;
  #written: string | undefined;
  #hasFailed = false;
  #isMissing = false;

  /** `status` returns undefined while nothing may be written. */
  constructor(client: Client, app: App, log: Log, status: () => SyncStatus | undefined, onAttempt: () => void) {
    this.#onAttempt = onAttempt;
    this.#client = client.with({ retryTimeout: 2000 });
    this.#app = app;
    this.#status = status;
    this.#queue = new WorkQueue({
      workers: 1,
      clock: client.clock,
      signal: client.signal ?? new AbortController().signal,
      firstBackoff: 500,
      longestBackoff: 30_000,
      handle: () => this.write(),
      // A 404 means that the first run has yet to create the app's namespace.
      onError: (_, error) =>
        hasStatus(error, 404) || log.write('warn', 'cannot publish the status', { error: messageOf(error) }),
    });
  }

  schedule(delay = DEBOUNCE): void {
    this.#queue.addAfter('', delay);
  }

  async write(client = this.#client, status = this.#status()): Promise<void> {
    const text = status && stringifyJson(status);
    if (!status || text === this.#written) return;
    try {
      await writeSyncStatus(client, this.#app, status, this.#isMissing);
      [this.#written, this.#isMissing] = [text, false];
    } finally {
      this.#hasFailed = this.#written !== text;
      this.#onAttempt();
    }
  }

  /** Whether a write is due that can be expected to succeed. If so, it is made at once. */
  flush(): boolean {
    const status = this.#status();
    const isDue = status !== undefined && !this.#hasFailed && stringifyJson(status) !== this.#written;
    if (isDue) this.#queue.add('');
    return isDue;
  }

  /** Takes note of what an earlier process has stored. */
  assume(status: SyncStatus | undefined): void {
    this.#written = status && stringifyJson(status);
  }

  /** Schedules a write of even an unchanged status, for a record that somebody has deleted or overwritten. */
  rewrite(isMissing: boolean): void {
    [this.#written, this.#isMissing] = [undefined, isMissing];
    this.schedule();
  }

  /** Records that the sync has stopped, if the server answers promptly. One that will resume has not. */
  async close(willResume: boolean): Promise<void> {
    await this.#queue.untilIdle();
    const status = this.#status();
    const client = this.#client.detached().with({ signal: AbortSignal.timeout(2000) });
    if (status) await this.write(client, willResume ? status : { ...status, state: 'stopped' }).catch(() => {});
  }
}

// Writes the status of Apps. Most changes of a busy App pass within a moment, and are never written.

import { getOrSet } from '../../base/collections.ts';
import { messageOf } from '../../base/errors.ts';
import { equal, own, type JsonObject } from '../../objects/data/values.ts';
import type { WorkQueue } from '../../runtime/index.ts';
import { APP_REASONS, APPS, nameOf, type AppObject } from '../api/types.ts';
import type { ServerContext } from '../context.ts';
import { conditionsFor, patchStatus, sentenceOf, type ConditionType } from '../status.ts';
import { dependenciesOf } from './dependencies.ts';
import type { Verdict } from './verdict.ts';

// All in milliseconds.
const DEBOUNCE = 50;
/** How long an App must have been `Progressing` before its status says so. */
const PROGRESS_DELAY = 2000;
/** A commit that touches few Apps still moves the `commit` of all on its branch. Those writes are spread out. */
const UNTOUCHED = { delay: 1000, spacing: 40 };

export class AppStatusWriter {
  readonly #context: ServerContext;
  readonly #verdictOn: (app: AppObject) => Verdict | undefined;
  readonly #queue: WorkQueue;
  /** Since when each App has been `Progressing`, without its status saying so. */
  readonly #progressingSince = new Map<string, number>();
  /** The Apps of which only the commit has moved, and whose delayed write is still to come. */
  readonly #untouched = new Set<string>();
  #lastUntouchedAt = 0;

  /** `verdictOn` returns undefined while the stored status should stand. */
  constructor(context: ServerContext, verdictOn: (app: AppObject) => Verdict | undefined) {
    const { runtime, client, signal } = context;
    this.#context = context;
    this.#verdictOn = verdictOn;
    this.#queue = runtime.queue('app-statuses', {
      workers: 16,
      clock: client.clock,
      signal,
      firstBackoff: 250,
      longestBackoff: 30_000,
      handle: (key) => this.#update(key),
      onError: (key, error) =>
        runtime.log.write('warn', 'cannot write the status', { app: key, error: messageOf(error) }),
    });
  }

  enqueue(key: string): void {
    this.#queue.addAfter(key, DEBOUNCE);
  }

  /** For an App of which only the commit has moved. That is urgent only if another App may be waiting for it. */
  enqueueUntouched(key: string): void {
    const { apps, client } = this.#context;
    if (apps.byIndex(dependenciesOf, key).length > 0) return this.enqueue(key);
    if (this.#untouched.has(key)) return;
    const now = client.clock.now();
    this.#untouched.add(key);
    this.#lastUntouchedAt = Math.max(now + UNTOUCHED.delay, this.#lastUntouchedAt + UNTOUCHED.spacing);
    this.#queue.addAfter(key, this.#lastUntouchedAt - now, 'resync');
  }

  async #update(key: string): Promise<void> {
    const { apps, shards } = this.#context;
    this.#untouched.delete(key);
    const [app, client] = [apps.get(nameOf(key)) as AppObject | undefined, shards.clientFor(key)];
    const verdict = app && client && this.#verdictOn(app);
    const patch = verdict && statusPatch(app, verdict, client.clock.now());
    // The clusters are stored at once, since deleting the App finds its objects by them.
    if (patch && !patch.clusters && verdict.reason === 'Progressing') {
      const now = client.clock.now();
      const wait = getOrSet(this.#progressingSince, key, () => now) + PROGRESS_DELAY - now;
      if (wait > 0) return this.#queue.addAfter(key, wait, 'resync');
    }
    this.#progressingSince.delete(key);
    if (patch) apps.assume(await patchStatus(client, APPS, app, patch));
  }
}

/** The fields that differ from the stored ones, as a merge patch. Undefined if none does. */
export function statusPatch(app: AppObject, verdict: Verdict, now: number): JsonObject | undefined {
  const { reason, message: clause, pendingPlan = null, ...kept } = verdict;
  const message = sentenceOf(clause);
  const holds = (type: ConditionType): boolean | undefined =>
    type !== 'Ready' ? APP_REASONS[reason] === type : reason === 'Suspended' ? undefined : reason === 'Deployed';
  const conditions = conditionsFor(app, holds, { reason, message }, now);
  // The revision that was restored may be from no commit, as one that `trueup apply` made from files.
  const commit = kept.commit ?? (reason === 'RolledBack' ? null : undefined);
  const wanted = { observedGeneration: app.metadata.generation, message, conditions, pendingPlan, ...kept, commit };
  // A field that the verdict leaves undefined keeps its stored value.
  const changed = Object.entries(wanted).filter(
    ([field, value]) => value !== undefined && !equal(value, own(app.status, field) ?? null),
  );
  return changed.length > 0 ? Object.fromEntries(changed) : undefined;
}

// A Job with a TTL or a generated name is expected to go once it has run. What a wait sees of its end decides whether
// a later run creates it again.

import type { Problem } from '../../base/errors.ts';
import { at } from '../../objects/data/values.ts';
import { hasGeneratedName } from '../../objects/generated-name.ts';
import { describeGoneJob, isSameEntry, type Inventory } from '../model/inventory.ts';
import type { PlanData } from '../plan/plan-data.ts';
import { withJobOutcomes, type JobOutcomes } from '../record/parent.ts';
import type { Waiter } from './waiter.ts';

export class ShortLivedJobs {
  readonly #waiter: Waiter;
  #keys: readonly string[] = [];
  /** The outcomes that this run has stored with the inventory. */
  #recorded: JobOutcomes = {};

  constructor(waiter: Waiter) {
    this.#waiter = waiter;
  }

  /** To be called before any write, since a Job can end and go within milliseconds. */
  async watch({ steps, dependencies }: PlanData, waitsForAll: boolean): Promise<void> {
    const jobs = [...steps.values()]
      .filter(({ desired, isSkipped }) => desired.kind === 'Job.batch' && !isSkipped)
      .map(({ desired }) => desired)
      .filter(({ key }) => waitsForAll || dependencies.isAwaited(key))
      .filter(({ object }) => at(object, 'spec.ttlSecondsAfterFinished') !== undefined || hasGeneratedName(object));
    this.#keys = jobs.map(({ key }) => key);
    await Promise.all(jobs.map((job) => this.#waiter.watch(job)));
  }

  /** The inventory with the outcomes that have been seen so far. */
  recordIn(inventory: Inventory): Inventory {
    this.#recorded = this.#outcomes(inventory);
    return withJobOutcomes(inventory, this.#recorded);
  }

  /** What is now known about every Job, if that is more than the parent says. */
  unrecorded(inventory: Inventory, hasWaitFailed: boolean): JobOutcomes | undefined {
    const stored = withJobOutcomes(inventory, this.#recorded);
    const unwatched = this.#keys.flatMap((key) => (stored.get(key)?.unwatched ? [[stored.get(key)?.uid, false]] : []));
    // A Job that was waited for in vain must not count as done.
    const outcomes = {
      ...(hasWaitFailed && Object.fromEntries(unwatched)),
      ...this.#outcomes(inventory),
    } as JobOutcomes;
    const current = [...withJobOutcomes(stored, outcomes)].filter(([key]) => key.startsWith('Job.batch/'));
    if (current.every(([key, entry]) => isSameEntry(entry, stored.get(key)))) return undefined;
    return Object.fromEntries(
      current.flatMap(([, entry]) => (entry.unwatched ? [] : [[entry.uid, entry.finished === true]])),
    );
  }

  #outcomes(inventory: Inventory): JobOutcomes {
    const uids = new Set(this.#keys.map((key) => inventory.get(key)?.uid));
    return Object.fromEntries([...this.#waiter.endedJobs].filter(([uid]) => uids.has(uid)));
  }
}

/** A wait cannot vouch for a Job that has come and gone unseen. */
export function unseenJobWarnings({ steps }: PlanData): Problem[] {
  return [...steps.values()].flatMap(({ desired, entry, isSkipped }) =>
    isSkipped && entry?.unwatched
      ? { code: 'OutcomeUnknown', object: desired.ref, message: describeGoneJob(entry) }
      : [],
  );
}

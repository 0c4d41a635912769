// Tracks the objects that belong to the app but are not in its source. Only a plan can prune them, since it runs the
// deletion guards; this class says when a new plan is needed.

import { isPrunable, isMarkedKeep, isMarkedProtected, type App, type PlanData } from '../../engine/index.ts';
import { exclusionMarkOf } from '../../objects/foreign-marks.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import type { WatchedObject } from './live-objects.ts';

export class UndeclaredObjects {
  /** The objects that the latest plan kept instead of pruning, by key. */
  readonly kept = new Map<string, WatchedObject>();
  /** Whether one of those is kept only because Pods still need it. */
  isAnyInUse = false;
  readonly #app: App;
  /** Each object's `pruneStateOf` when it was last seen. Only a change of that state asks for a plan. */
  readonly #known = new Map<string, string>();

  constructor(app: App) {
    this.#app = app;
  }

  planned({ steps, removals, unselected }: PlanData): void {
    this.kept.clear();
    this.isAnyInUse = removals.some(({ code }) => code === 'InUse');
    for (const key of this.#known.keys()) if (steps.has(key)) this.#known.delete(key);
    for (const [key, { object }] of unselected) this.#known.set(key, pruneStateOf(object.metadata));
    for (const { key, metadata, action, resource, ref } of removals) {
      this.#known.set(key, pruneStateOf(metadata));
      if (action === 'keep') this.kept.set(key, { resource, ref });
    }
  }

  /** `metadata` is undefined if the object has been deleted. */
  needsPlan(key: string, metadata: ObjectMeta | undefined): boolean {
    if (!metadata) {
      this.#known.delete(key);
      return this.kept.delete(key);
    }
    if (metadata.deletionTimestamp || !isPrunable(metadata, this.#app, undefined)) return false;
    const hasChanged = this.#known.get(key) !== pruneStateOf(metadata);
    this.#known.set(key, pruneStateOf(metadata));
    return hasChanged;
  }
}

/** The parts of an object that decide whether it may be pruned. */
function pruneStateOf(metadata: ObjectMeta): string {
  return [metadata.uid, isMarkedKeep(metadata), isMarkedProtected(metadata), exclusionMarkOf(metadata)].join(' ');
}

// Members that the source does not declare. Pruning one needs the guards, and so a plan; this says when one is due.

import { isMarkedKeep } from '../../engine/guards/keep.ts';
import { isApplySetMember } from '../../engine/guards/ownership.ts';
import { isMarkedProtected } from '../../engine/guards/protection.ts';
import type { App } from '../../engine/model/app.ts';
import type { PlanData } from '../../engine/plan/plan-data.ts';
import type { ObjectMeta } from '../../objects/types.ts';
import type { WatchedObject } from './live-objects.ts';

export class UndeclaredObjects {
  /** Those that the latest plan spared, by key. */
  readonly kept = new Map<string, WatchedObject>();
  readonly #app: App;
  /** How each stood when a plan saw it, or was last asked for. No state of one asks twice. */
  readonly #known = new Map<string, string>();

  constructor(app: App) {
    this.#app = app;
  }

  planned({ steps, removals, unselected }: PlanData): void {
    this.kept.clear();
    for (const key of this.#known.keys()) if (steps.has(key)) this.#known.delete(key);
    for (const [key, { object }] of unselected) this.#known.set(key, pruneStateOf(object.metadata));
    for (const { key, metadata, action, resource, ref } of removals) {
      this.#known.set(key, pruneStateOf(metadata));
      if (action === 'keep') this.kept.set(key, { resource, ref });
    }
  }

  /** `metadata` is undefined if it has gone. */
  needsPlan(key: string, metadata: ObjectMeta | undefined): boolean {
    if (!metadata) {
      this.#known.delete(key);
      return this.kept.delete(key);
    }
    if (metadata.deletionTimestamp || !isApplySetMember(metadata, this.#app, undefined)) return false;
    const isNews = this.#known.get(key) !== pruneStateOf(metadata);
    this.#known.set(key, pruneStateOf(metadata));
    return isNews;
  }
}

function pruneStateOf(metadata: ObjectMeta): string {
  return [metadata.uid, isMarkedKeep(metadata), isMarkedProtected(metadata)].join(' ');
}

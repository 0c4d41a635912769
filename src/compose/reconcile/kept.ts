// The deletion guard lists a whole namespace or cluster, and a parent with a kept child is synced again and again. So
// the guard's refusal stands for a while: for as long as the child has been kept so far, within these limits.

import { contentVersionOf, type SkipReason } from '../../engine/model/live-object.ts';
import type { KubeObject } from '../../objects/types.ts';

const FIRST_RECHECK = 1000;
const LONGEST_RECHECK = 60_000;

export interface KeptChild {
  readonly reason: SkipReason;
  readonly recheckAt: number;
}

/** The children of one parent that the deletion guard has refused to delete. */
export class KeptChildren {
  readonly #byUid = new Map<string | undefined, KeptChild & { readonly version: string; readonly since: number }>();

  /** The guard's last refusal, unless it has expired, or the parent or the child has changed. */
  get(parent: KubeObject, child: KubeObject, now: number): KeptChild | undefined {
    const kept = this.#byUid.get(child.metadata.uid);
    return kept?.version === versionOf(parent, child) && now < kept.recheckAt ? kept : undefined;
  }

  set(parent: KubeObject, child: KubeObject, reason: SkipReason, now: number): KeptChild {
    const version = versionOf(parent, child);
    const earlier = this.#byUid.get(child.metadata.uid);
    const since = earlier?.version === version ? earlier.since : now;
    const recheckAt = now + Math.min(Math.max(now - since, FIRST_RECHECK), LONGEST_RECHECK);
    const kept = { reason, recheckAt, version, since };
    this.#byUid.set(child.metadata.uid, kept);
    return kept;
  }

  /** Forgets every child but these. */
  retain(uids: ReadonlySet<string | undefined>): void {
    for (const uid of this.#byUid.keys()) if (!uids.has(uid)) this.#byUid.delete(uid);
  }
}

function versionOf(parent: KubeObject, child: KubeObject): string {
  return `${parent.metadata.generation} ${contentVersionOf(child.metadata)}`;
}

// What one run adds to the app's history.

import { inBackground } from '../../base/async.ts';
import { timestampOf } from '../../base/clock.ts';
import type { Client } from '../../kube/client.ts';
import { whoAmI } from '../../kube/whoami.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { mapValues } from '../../objects/data/values.ts';
import { objectKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { isFromCache } from '../desired/document-cache.ts';
import type { Counts, Revision } from '../model/changes.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import type { PlanData } from '../plan/plan-data.ts';
import { isSelected } from '../plan/selection.ts';
import {
  digestOfRevision,
  encodeRevision,
  isGood,
  readRevision,
  rolledBackDigest,
  writeRevision,
  type RevisionLines,
  type RevisionMetadata,
  type StoredRevision,
} from '../record/history.ts';
import type { ReleaseIndex } from '../record/release-index.ts';

const DEFAULT_HISTORY = 10;

type Content = Omit<StoredRevision, 'time' | 'state' | 'changed'>;

/** The digest of a revision that holds just the plan's objects. */
export function digestOfPlan(data: PlanData): string {
  return digestOfRevision(declaredIn(data).map(({ digest }) => digest));
}

function declaredIn({ steps, releases }: PlanData): DesiredObject[] {
  return [...steps.values(), ...releases.hooks].map(({ desired }) => desired);
}

export class RevisionWriter {
  readonly limit: number;
  readonly #data: PlanData;
  readonly #earlier: readonly StoredRevision[];
  readonly #metadata: RevisionMetadata | undefined;
  #digest: string | undefined;
  #stored: Promise<Content | undefined> | undefined;

  constructor(data: PlanData, limit: number | undefined, metadata: RevisionMetadata | undefined) {
    this.#metadata = metadata;
    this.#data = data;
    this.#earlier = data.parent?.history ?? [];
    this.limit = limit ?? data.parent?.historyLimit ?? DEFAULT_HISTORY;
  }

  /** The latest revision, if this run declares all that it holds and no more. */
  get #repeated(): StoredRevision | undefined {
    const latest = this.#earlier.at(-1);
    this.#digest ??= digestOfPlan(this.#data);
    return latest?.digest === this.#digest ? latest : undefined;
  }

  /**
   * Stores the objects while the run writes them, if it begins. Until the parent lists the revision, it does not count.
   * `isHeld` is for a rollback that the app's sync is to leave in force.
   */
  start(client: Client, beginning: Promise<boolean>, isHeld: boolean): void {
    if (this.limit > 0 && this.#data.operation === 'apply' && !this.#repeated)
      this.#stored = inBackground(this.#store(client, beginning, isHeld));
  }

  /** The history as it should now stand. */
  async finish(
    state: Revision['state'],
    changed: Counts,
    now: number,
    { renders }: ReleaseIndex,
  ): Promise<readonly StoredRevision[]> {
    if (this.#data.operation === 'delete') return this.#earlier;
    if (this.limit === 0) return [];
    const content = await this.#stored;
    const time = timestampOf(now);
    const sources = Object.keys(renders).length > 0 && {
      renders: mapValues(renders, ({ id, pieces }) => ({ id, pieces })),
    };
    const revisions = content
      ? [...this.#earlier, { ...content, ...sources, time, state, changed }]
      : this.#restated(state, sources || undefined);
    // However many runs fail, there must be something to return to.
    const lastGood = revisions.findLast(isGood);
    return revisions.filter((revision, index) => index >= revisions.length - this.limit || revision === lastGood);
  }

  /** The history with the result of the run's wait in it, or undefined if that is no news. */
  afterWait(history: readonly StoredRevision[], ready: boolean): StoredRevision[] | undefined {
    const latest = history.at(-1);
    const isOurs = latest && (latest !== this.#earlier.at(-1) || latest === this.#repeated);
    if (!isOurs || (latest.state === 'succeeded' && latest.ready !== false)) return undefined;
    const state = ready ? 'succeeded' : 'failed';
    if (latest.state === state && (latest.ready ?? ready) === ready) return undefined;
    return [...history.slice(0, -1), { ...latest, state, ready }];
  }

  /** The history once the hooks that follow the run have ended. `ready` is the result of its wait, if it had one. */
  afterHooks(
    history: readonly StoredRevision[],
    state: Revision['state'],
    ready: boolean | undefined,
  ): readonly StoredRevision[] {
    const latest = history.at(-1);
    if (latest?.state !== 'waiting') return history;
    return [...history.slice(0, -1), { ...latest, state, ...(ready !== undefined && { ready }) }];
  }

  /** A repair of drift adds no revision, and failing at one does not make a good revision bad. */
  #restated(state: Revision['state'], sources: Pick<StoredRevision, 'renders'> | undefined): readonly StoredRevision[] {
    const repeated = this.#repeated;
    if (!repeated || (repeated.state === 'succeeded' && !sources)) return this.#earlier;
    return [
      ...this.#earlier.slice(0, -1),
      { ...repeated, ...sources, ...(repeated.state !== 'succeeded' && { state }) },
    ];
  }

  async #store(client: Client, beginning: Promise<boolean>, isHeld: boolean): Promise<Content | undefined> {
    const { app, steps, unselected, components, description, readiness } = this.#data;
    const latest = this.#earlier.at(-1);
    const needsPrevious = components !== undefined || [...steps.values()].some(({ desired }) => isFromCache(desired));
    const previous = latest && needsPrevious ? await readRevision(client, app, latest) : undefined;

    const carried = previous && !latest?.only ? this.#carriedFrom(previous) : undefined;
    const lines: RevisionLines = new Map(carried);
    for (const desired of declaredIn(this.#data)) {
      // Copying a known object's line saves parsing its document.
      lines.set(
        desired.digest,
        (isFromCache(desired) && previous?.get(desired.digest)) || stringifyJson(desired.object),
      );
    }
    const digest = digestOfRevision(lines.keys());
    if (digest === latest?.digest) return undefined;

    const number = (latest?.number ?? 0) + 1;
    const { findCommit, ...metadata } = this.#metadata ?? {};
    const [pieces, carriesFailure, commit, user] = await Promise.all([
      Promise.all([encodeRevision(lines), beginning]).then(([bytes, hasBegun]) =>
        hasBegun ? writeRevision(client, app, number, bytes) : 0,
      ),
      this.#carriesFailure(client, carried),
      findCommit?.(),
      whoAmI(client),
    ]);
    return {
      number,
      pieces,
      digest,
      objects: lines.size,
      ...(description && { description }),
      ...(commit && { commit }),
      ...(user && { user }),
      ...metadata,
      ...(isHeld && { holdsAgainst: rolledBackDigest(this.#earlier) ?? latest?.digest }),
      ...(readiness.length > 0 && { readiness }),
      ...(!carried && unselected.size > 0 && { only: components }),
      ...(carriesFailure && { carriesFailure }),
    };
  }

  /** The objects of the components that this run leaves alone, whether or not they are in the cluster just now. */
  #carriedFrom(previous: RevisionLines): RevisionLines {
    const { steps, unselected, components } = this.#data;
    const isCarried = ([, json]: [string, string]): boolean => {
      const object = JSON.parse(json) as KubeObject;
      const key = objectKey(object);
      return !steps.has(key) && (unselected.has(key) || !isSelected(object, components ?? []));
    };
    return new Map(components ? [...previous].filter(isCarried) : []);
  }

  /** Whether some of the carried objects have never been part of a good revision. */
  async #carriesFailure(client: Client, carried: RevisionLines | undefined): Promise<boolean> {
    const lastGood = this.#earlier.findLast(isGood);
    if (!carried?.size || lastGood === this.#earlier.at(-1)) return false;
    const proven = lastGood && (await readRevision(client, this.#data.app, lastGood));
    return [...carried.keys()].some((digest) => !proven?.has(digest));
  }
}

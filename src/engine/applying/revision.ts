// What one run adds to the app's history.

import { inBackground } from '../../base/async.ts';
import type { Client } from '../../kube/client.ts';
import { stringifyJson } from '../../objects/json.ts';
import type { Counts, Revision } from '../changes.ts';
import { endsApp, type Draft } from '../planning/draft.ts';
import { isRecalled } from '../planning/recall.ts';
import {
  digestOfRevision,
  readRevision,
  writeRevision,
  type RevisionLines,
  type StoredRevision,
} from '../record/history.ts';

export const DEFAULT_HISTORY = 10;

type Content = Pick<StoredRevision, 'number' | 'digest' | 'pieces' | 'objects' | 'only'>;

export class Reviser {
  readonly #draft: Draft;
  readonly #earlier: readonly StoredRevision[];
  readonly #limit: number;
  #digest: string | undefined;
  #stored: Promise<Content | undefined> | undefined;

  constructor(draft: Draft, limit: number | undefined) {
    this.#draft = draft;
    this.#earlier = draft.parent?.history ?? [];
    this.#limit = limit ?? draft.parent?.historyLimit ?? DEFAULT_HISTORY;
  }

  get limit(): number {
    return this.#limit;
  }

  /** The latest revision, if this run declares just what it holds. */
  get repeated(): StoredRevision | undefined {
    const latest = this.#earlier.at(-1);
    return latest && latest.digest === (this.#digest ??= this.#digestLike(latest)) ? latest : undefined;
  }

  #digestLike(latest: StoredRevision): string {
    const { steps, others } = this.#draft;
    const digests = [
      ...[...steps.values()].map(({ declared }) => declared.digest),
      ...(latest.only ? [] : this.#digestsOf(others)),
    ];
    return digestOfRevision(digests);
  }

  /** Stores the objects while the run writes them. Until the parent lists the revision, it does not count. */
  start(client: Client): void {
    if (this.#limit > 0 && !endsApp(this.#draft.intent)) this.#stored = inBackground(this.#store(client));
  }

  /** The history as it should now stand. */
  async finish(state: Revision['state'], changed: Counts, now: number): Promise<readonly StoredRevision[]> {
    if (endsApp(this.#draft.intent)) return this.#earlier;
    const content = await this.#stored;
    const time = new Date(now).toISOString().replace(/\.\d+/, '');
    const { description } = this.#draft.intent;
    const revisions = content
      ? [...this.#earlier, { ...content, time, state, changed, ...(description && { description }) }]
      : this.#restated(state);
    if (this.#limit === 0) return [];
    // However many runs fail, there must be something to return to.
    const lastGood = revisions.findLast((revision) => revision.state === 'succeeded');
    return revisions.filter(
      (revision, index) => index >= revisions.length - this.#limit || (revision === lastGood && state !== 'succeeded'),
    );
  }

  /** A repair of drift adds no revision, and failing at one does not make a good revision bad. */
  #restated(state: Revision['state']): readonly StoredRevision[] {
    const { repeated } = this;
    return this.#earlier.map((revision) =>
      revision === repeated && revision.state !== 'succeeded' ? { ...revision, state } : revision,
    );
  }

  #digestsOf(others: Draft['others']): string[] {
    return [...others.values()].flatMap(({ key, digest }) =>
      this.#draft.parent?.inventory?.get(key)?.retired ? [] : digest,
    );
  }

  async #store(client: Client): Promise<Content | undefined> {
    if (this.repeated) return undefined;
    const { steps, others, intent } = this.#draft;
    const latest = this.#earlier.at(-1);
    const needsPrevious = others.size > 0 || [...steps.values()].some(({ declared }) => isRecalled(declared));
    const previous = latest && needsPrevious ? await readRevision(client, intent.app, latest) : undefined;

    const lines: RevisionLines = new Map();
    for (const { declared } of steps.values()) {
      // Copying a known object's line saves parsing its document.
      lines.set(
        declared.digest,
        (isRecalled(declared) && previous?.get(declared.digest)) || stringifyJson(declared.object),
      );
    }
    const carried = this.#digestsOf(others);
    const isWhole = carried.every((digest) => previous?.has(digest));
    for (const digest of isWhole ? carried : []) lines.set(digest, previous?.get(digest) ?? '');

    const number = (latest?.number ?? 0) + 1;
    const pieces = await writeRevision(client, intent.app, number, lines);
    return {
      number,
      pieces,
      digest: digestOfRevision(lines.keys()),
      objects: lines.size,
      ...(!isWhole && { only: intent.selection?.components }),
    };
  }
}

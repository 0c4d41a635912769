// Each of our writes brings another sync. If that writes the same field again, with nothing else having changed, the
// hook never settles or somebody undoes it; and the two would go round as fast as the server can answer.

import { hash } from 'node:crypto';
import { listSome } from '../../base/collections.ts';
import type { ObjectRef, Problem } from '../../base/errors.ts';
import type { ObservedChild } from '../../engine/resource/children/types.ts';
import type { ChildWrite } from './children.ts';
import { refKey } from '../../objects/identity.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { KubeObject } from '../../objects/types.ts';
import { omit } from '../../objects/data/values.ts';
import { ConflictBackoff, type ConflictBackoffOptions } from '../../runtime/conflict-backoff.ts';
import type { ObjectGroup } from '../definition.ts';
import type { HookResponse } from '../hooks/response.ts';

const QUICK: ConflictBackoffOptions = { window: 1000, repeats: 8, longestPause: 60_000 };
/** A replaced object takes its time to go. */
const SLOW: ConflictBackoffOptions = { window: 120_000, repeats: 3, longestPause: 600_000 };
const HINT = 'the hook gives another value each time, or another controller changes it back';

/** For one parent, by what is written: the reason for the latest write, and the writes that had the same one. */
export class WriteHistory extends Map<
  string,
  { readonly cause: string; readonly conflictBackoff: ConflictBackoff; fields: readonly string[] }
> {}

export interface SyncInputs {
  readonly parent: KubeObject;
  readonly observed: ReadonlyMap<string, ObservedChild>;
  readonly related: readonly ObjectGroup[];
  readonly response: Pick<HookResponse, 'labels' | 'annotations'> | undefined;
}

/** Lets the writes of one sync through, or holds those that are part of a loop. */
export class HotLoopDetector {
  readonly problems: Problem[] = [];
  /** Until a held write may go. */
  wait = Infinity;
  readonly #loops: WriteHistory;
  readonly #now: number;
  readonly #inputs: SyncInputs;
  #inputsDigest: string | undefined;

  constructor(loops: WriteHistory, now: number, inputs: SyncInputs) {
    this.#loops = loops;
    this.#now = now;
    this.#inputs = inputs;
  }

  permitsChild({ action, object, fields }: ChildWrite): boolean {
    if (action === 'delete') return true;
    const key = refKey(object);
    // A sibling's news is a good reason, unless the sibling is going round too.
    const siblings =
      action === 'update' ? this.#versions((other) => other !== key && !this.#loops.has(`update ${other}`)) : '';
    return this.#permits(
      `${action} ${key}`,
      siblings,
      action === 'create' ? ['whether it exists'] : fields,
      action === 'replace' ? SLOW : QUICK,
      object,
    );
  }

  /** A hook that makes names up swaps one child for another at each sync. */
  permitsSwap(): boolean {
    return this.#permits('swap', '', ["its children's metadata.name"], QUICK);
  }

  permitsParent(part: 'status' | 'metadata', fields: readonly string[]): boolean {
    return this.#permits(
      part,
      this.#versions(() => true),
      fields,
      QUICK,
    );
  }

  /** At the end of the sync. */
  forgetQuiet(): void {
    for (const [key, { conflictBackoff }] of this.#loops)
      if (this.problems.length === 0 && conflictBackoff.isQuiet('', this.#now)) this.#loops.delete(key);
  }

  #permits(
    key: string,
    news: string,
    fields: readonly string[],
    tolerance: ConflictBackoffOptions,
    object?: ObjectRef,
  ): boolean {
    const cause = hash('sha256', (this.#inputsDigest ??= this.#digestOfInputs()) + news, 'base64');
    const known = this.#loops.get(key);
    const loop = known?.cause === cause ? known : { cause, conflictBackoff: new ConflictBackoff(tolerance), fields };
    this.#loops.set(key, loop);
    const wait = loop.conflictBackoff.waitFor('', this.#now);
    if (wait === 0) {
      loop.fields = loop.conflictBackoff.repaired('', fields, this.#now)?.fields ?? fields;
      return true;
    }
    this.wait = Math.min(this.wait, wait);
    this.problems.push({
      ...(object && { object }),
      message: `is in a loop over ${listSome(loop.fields)}, so its writes are slowed down`,
      hint: HINT,
    });
    return false;
  }

  #versions(isCounted: (key: string) => boolean): string {
    let versions = '';
    for (const [key, { object }] of this.#inputs.observed)
      if (isCounted(key)) versions += ` ${object.metadata.resourceVersion}`;
    return versions;
  }

  /** What the hook was told, apart from what is the hook's own to change. */
  #digestOfInputs(): string {
    const { parent, observed, related, response } = this.#inputs;
    const { uid, labels = {}, annotations = {} } = parent.metadata;
    const family = new Set([uid, ...[...observed.values()].map(({ object }) => object.metadata.uid)]);
    const others = related.flatMap(({ objects }) =>
      objects.flatMap(({ metadata }) => (family.has(metadata.uid) ? [] : metadata.resourceVersion)),
    );
    const marks = [
      omit(labels, Object.keys(response?.labels ?? {})),
      omit(annotations, Object.keys(response?.annotations ?? {})),
    ];
    return hash('sha256', stringifyJson([omit(parent, ['metadata', 'status']), marks, others]), 'base64');
  }
}

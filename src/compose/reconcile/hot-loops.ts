// Detects hot loops. Each write of a controller brings another sync. If that sync writes the same field again though
// nothing else has changed, then the hook never settles or another controller undoes the write, and the cycle would
// run as fast as the server can answer.

import { hash } from 'node:crypto';
import type { Clock } from '../../base/clock.ts';
import { listSome } from '../../base/collections.ts';
import type { ObjectRef, Problem } from '../../base/errors.ts';
import type { LiveObject } from '../../engine/index.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { omit } from '../../objects/data/values.ts';
import { refKey } from '../../objects/identity.ts';
import type { KubeObject } from '../../objects/types.ts';
import { ConflictBackoff, type ConflictBackoffOptions } from '../../runtime/index.ts';
import type { ObjectGroup } from '../definition.ts';
import type { HookResponse } from '../hooks/response.ts';

const WRITE_BACKOFF: ConflictBackoffOptions = { window: 1000, repeats: 8, longestPause: 60_000 };
/** A loop of replacements is slower, since each waits for the old child to terminate. */
const REPLACE_BACKOFF: ConflictBackoffOptions = { window: 120_000, repeats: 3, longestPause: 600_000 };

export interface ChildWrite {
  readonly action: 'create' | 'update' | 'replace' | 'delete';
  readonly object: ObjectRef;
  readonly fields: readonly string[];
}

/** Writes in a row to one target that all had the same `cause`, which is a digest of everything else. */
interface RepeatedWrite {
  readonly cause: string;
  readonly backoff: ConflictBackoff;
  fields: readonly string[];
}

/** One parent's recent writes, by action and target. */
export type WriteHistory = Map<string, RepeatedWrite>;

/** What one sync has read, and where its loops are reported. */
interface WatchedSync {
  readonly parent: KubeObject;
  readonly observed: ReadonlyMap<string, LiveObject>;
  readonly related: readonly ObjectGroup[];
  readonly decision: HookResponse | undefined;
  readonly rawProblems: Problem[];
  requeueAfter(delay: number): void;
}

/**
 * To be called once a permitted write has succeeded. Retrying a rejected write is no loop, and calling it one would hide
 * the rejection. Undefined if the write must wait.
 */
type WritePermit = (() => void) | undefined;

/** Lets the writes of one sync through, or delays those that are part of a loop. */
export class HotLoopDetector {
  readonly #history: WriteHistory;
  readonly #clock: Clock;
  readonly #sync: WatchedSync;
  #inputsDigest: string | undefined;

  constructor(history: WriteHistory, clock: Clock, sync: WatchedSync) {
    this.#history = history;
    this.#clock = clock;
    this.#sync = sync;
  }

  permitChild({ action, object, fields }: ChildWrite): WritePermit {
    if (action === 'delete') return () => {};
    const key = refKey(object);
    // A change to a sibling is a good reason for an update, unless the sibling is being updated repeatedly too.
    const isQuietSibling = (other: string): boolean => other !== key && !this.#history.has(`update ${other}`);
    const versions = action === 'update' ? this.#childVersions(isQuietSibling) : '';
    const paths = action === 'create' ? ['whether it exists'] : fields;
    return this.#permit(`${action} ${key}`, versions, paths, object);
  }

  /** For deleting one child and creating another, as a hook that makes up names does at each sync. */
  permitSwap(): WritePermit {
    return this.#permit('swap', '', ["its children's metadata.name"]);
  }

  permitParent(part: 'status' | 'metadata', fields: readonly string[]): WritePermit {
    return this.#permit(part, this.#childVersions(), fields);
  }

  /** Drops the history of writes that have stopped repeating. To be called at the end of the sync. */
  forgetQuiet(): void {
    if (this.#sync.rawProblems.some(({ code }) => code === 'HotLoop')) return;
    for (const [key, { backoff }] of this.#history)
      if (backoff.isQuiet('', this.#clock.now())) this.#history.delete(key);
  }

  #permit(key: string, childVersions: string, fields: readonly string[], object?: ObjectRef): WritePermit {
    const cause = hash('sha256', (this.#inputsDigest ??= this.#digestOfInputs()) + childVersions, 'base64');
    const options = key.startsWith('replace ') ? REPLACE_BACKOFF : WRITE_BACKOFF;
    const earlier = this.#history.get(key);
    const repeated = earlier?.cause === cause ? earlier : { cause, backoff: new ConflictBackoff(options), fields };
    this.#history.set(key, repeated);
    const wait = repeated.backoff.waitFor('', this.#clock.now());
    if (wait === 0)
      return () => {
        repeated.fields = repeated.backoff.repaired('', fields, this.#clock.now())?.fields ?? fields;
      };
    this.#sync.requeueAfter(wait);
    this.#sync.rawProblems.push({
      code: 'HotLoop',
      ...(object && { object }),
      message: `keeps being rewritten at ${listSome(repeated.fields)}, so its writes are slowed down`,
      hint: 'either the hook returns a different value each time, or another controller changes the value back',
    });
    return undefined;
  }

  #childVersions(isCounted: (key: string) => boolean = () => true): string {
    let versions = '';
    for (const [key, { object }] of this.#sync.observed)
      if (isCounted(key)) versions += ` ${object.metadata.resourceVersion}`;
    return versions;
  }

  /** A digest of the hook's request, without the parts that the hook itself can change. */
  #digestOfInputs(): string {
    const { parent, observed, related, decision } = this.#sync;
    const { uid, labels = {}, annotations = {} } = parent.metadata;
    const writable = new Set([uid, ...[...observed.values()].map(({ object }) => object.metadata.uid)]);
    const relatedVersions = related.flatMap(({ objects }) =>
      objects.flatMap(({ metadata }) => (writable.has(metadata.uid) ? [] : metadata.resourceVersion)),
    );
    const metadata = [
      omit(labels, Object.keys(decision?.labels ?? {})),
      omit(annotations, Object.keys(decision?.annotations ?? {})),
    ];
    return hash('sha256', stringifyJson([omit(parent, ['metadata', 'status']), metadata, relatedVersions]), 'base64');
  }
}

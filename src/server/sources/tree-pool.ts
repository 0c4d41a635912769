// The trees of one source that are on the disk.

import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { deferred, unlessAborted } from '../../base/async.ts';
import { systemClock } from '../../base/clock.ts';
import type { FetchedVersion, PlacedTree, TreePlace } from './remote.ts';
import type { SourceTree } from './types.ts';

interface Tree {
  readonly content: string;
  readonly place: TreePlace;
  readonly written: Promise<PlacedTree>;
  /** How many tasks are reading the tree, plus one while it is being written. */
  users: number;
  /** A failure is shared for a while, so that a thousand Apps do not each try again. */
  expires: number;
}

interface TreePoolOptions {
  /** A real path. */
  readonly folder: Promise<string>;
  readonly write: (version: FetchedVersion, place: TreePlace) => Promise<PlacedTree>;
  /** Whether some ref currently points to this content. */
  readonly isCurrent: (content: string) => boolean;
}

const MOST_IDLE = 16;
const RETRY_AFTER = 5000;

/** Readers of one version share a tree. An outdated one that nobody reads is turned into the next version. */
export class TreePool {
  readonly #options: TreePoolOptions;
  /** The one that was used last comes last. */
  readonly #trees = new Set<Tree>();
  #places = 0;
  #released = deferred();

  constructor(options: TreePoolOptions) {
    this.#options = options;
  }

  get inUse(): string[] {
    return [...this.#trees].filter(({ users }) => users > 0).map(({ content }) => content);
  }

  async use<Result>(
    version: FetchedVersion,
    signal: AbortSignal,
    task: (tree: SourceTree) => Promise<Result>,
  ): Promise<Result> {
    const folder = await this.#options.folder;
    signal.throwIfAborted();
    const now = systemClock.now();
    const tree =
      [...this.#trees].find(({ content, expires }) => content === version.content && expires > now) ??
      this.#write(version, folder);
    tree.users++;
    try {
      return await task(await unlessAborted(signal, tree.written));
    } finally {
      this.#release(tree);
    }
  }

  /** Resolves once nothing is being written. */
  async settled(): Promise<void> {
    await Promise.allSettled([...this.#trees].map(({ written }) => written));
  }

  /** Resolves once no tree is being read or written. */
  async drained(): Promise<void> {
    while (this.inUse.length > 0) await (this.#released = deferred()).promise;
  }

  #write(version: FetchedVersion, folder: string): Tree {
    const spare = [...this.#trees].findLast((tree) => this.#isSpare(tree));
    if (spare) this.#trees.delete(spare);
    const place = spare?.place ?? { folder: join(folder, `tree-${this.#places++}`) };
    const written = this.#options.write(version, place);
    const tree: Tree = { content: version.content, place, written, users: 1, expires: Infinity };
    this.#trees.add(tree);
    const end = (isWhole: boolean): void => {
      if (!isWhole) tree.expires = systemClock.now() + RETRY_AFTER;
      this.#release(tree);
    };
    written.then(
      ({ isIncomplete }) => end(!isIncomplete),
      () => end(false),
    );
    return tree;
  }

  #isSpare({ users, content, expires }: Tree): boolean {
    return users === 0 && (expires <= systemClock.now() || !this.#options.isCurrent(content));
  }

  #release(tree: Tree): void {
    if (--tree.users > 0) return;
    this.#released.resolve();
    this.#trees.delete(tree);
    this.#trees.add(tree);
    const idle = [...this.#trees].filter(({ users }) => users === 0);
    const spares = idle.filter((one) => this.#isSpare(one));
    for (const one of new Set([...spares.slice(0, -1), ...idle.slice(0, -MOST_IDLE)])) {
      this.#trees.delete(one);
      // What cannot be removed now goes with the source's folder.
      rm(one.place.folder, { recursive: true, force: true }).catch(() => {});
    }
  }
}

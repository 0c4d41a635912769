// What the rest of the server sees of a source, whether it is a repository, an archive or a chart.

import type { Problem } from '../../base/errors.ts';
import type { Commit } from '../../objects/commit.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { SourceSpec } from '../api/types.ts';

/** A source with the Secrets that it names, as their owner has read them. */
export interface SourceLocator {
  /** `path` plays no part in fetching. */
  readonly source: SourceSpec;
  /** Of the App or AppSet that asks, so that one namespace's fetches do not crowd out another's. */
  readonly namespace: string;
  readonly credentials: KubeObject | undefined;
  /** For `git.verify`. */
  readonly signers: KubeObject | undefined;
}

/** A snapshot's files on disk. They are shared, so nothing may write to them. */
export interface SourceTree {
  /** A real path. No link in it leads outside. */
  readonly folder: string;
  /** For a chart: its archive, relative to the folder. It takes the place of the App's `source.path`. */
  readonly chart?: string | undefined;
  /** Links and submodules that were left out. */
  readonly excluded: readonly Problem[];
}

/** One version of a source. */
export interface SourceSnapshot {
  /** A commit's hash, an archive's digest, or a chart's version. */
  readonly version: string;
  /** For an archive, the commit that it says it was made from, if it does. */
  readonly commit: Commit | undefined;
  /** The files last until `task` ends. */
  withTree<Result>(signal: AbortSignal, task: (tree: SourceTree) => Promise<Result>): Promise<Result>;
  /** Whether any of these files or folders, relative to the root, may differ from what they were in `version`. */
  touches(version: string, paths: readonly string[], signal: AbortSignal): Promise<boolean>;
}

export interface SnapshotHandler {
  /** Called for the first version, for each new one, and for the first success after an error. */
  onSnapshot(snapshot: SourceSnapshot): void;
  onError(problems: readonly Problem[], version?: string): void;
}

export interface SourceSubscription {
  /** Resolves once the handler has heard the result of a fetch that began after this call. It never rejects. */
  refresh(): Promise<void>;
}

/** Fetches each source once for all that name it with the same credentials. */
export interface Sources {
  /** Polls at the shortest interval that any subscriber asks for, until the signal is aborted. */
  subscribe(
    locator: SourceLocator,
    interval: number,
    handler: SnapshotHandler,
    signal: AbortSignal,
  ): SourceSubscription;
  /** Fetches at once every subscribed ref of the repository with this `repositoryIdOf`. */
  refreshRepository(id: string): void;
  /** One fetch, such as of a pull request's branch. The snapshot lasts until `task` ends. */
  withSnapshot<Result>(
    locator: SourceLocator,
    signal: AbortSignal,
    task: (snapshot: SourceSnapshot) => Promise<Result>,
  ): Promise<Result>;
}

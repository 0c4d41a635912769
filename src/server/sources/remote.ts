// What the cache needs from each kind of source.

import type { Environment } from '../../base/programs.ts';
import type { TlsClient } from '../../kube/transport/tls/client.ts';
import type { Commit } from '../../objects/commit.ts';
import type { SourceLimits } from '../../sources/index.ts';
import type { SourceCredentials } from './credentials.ts';
import type { SourceLocator, SourceTree } from './types.ts';

/** A folder for one tree at a time. It may still hold an earlier version of the same source. */
export interface TreePlace {
  readonly folder: string;
}

export interface PlacedTree extends SourceTree {
  /** A later try may give more. */
  readonly isIncomplete?: boolean;
}

/** It is the same object for as long as its ref does not move. */
export interface FetchedVersion {
  readonly version: string;
  readonly commit: Commit | undefined;
  /** Two versions with the same `content` have the same files. */
  readonly content: string;
  write(place: TreePlace): Promise<PlacedTree>;
  touches(version: string, paths: readonly string[]): Promise<boolean>;
  /** Throws unless this subscriber may have it. */
  verify?(locator: SourceLocator): Promise<void>;
}

/** The same object is passed for as long as the ref has a subscriber. */
export interface FollowedRef {
  readonly name: string;
  /** Aborted when the ref's last subscriber leaves. */
  readonly signal: AbortSignal;
}

/** One repository, reached with one set of credentials. Its calls do not overlap. */
export interface SourceRemote {
  /** Throwing is a failure of every ref. */
  fetch(refs: readonly FollowedRef[], expectsNews: boolean): Promise<Map<FollowedRef, FetchedVersion | Error>>;
  /** Frees the disk of what is no longer in use. */
  tidy?(): Promise<void>;
}

export interface RemoteOptions {
  readonly url: string;
  readonly credentials: SourceCredentials;
  /** An empty folder of its own. */
  readonly folder: string;
  readonly variables: Environment;
  readonly systemTls: TlsClient;
  readonly limits: SourceLimits;
  readonly signal: AbortSignal;
  /** Throws for a host that the operator does not allow. */
  readonly checkUrl: (url: URL) => void;
  /** The `content` of each version that may still be asked for its files. */
  readonly inUse: () => Iterable<string>;
}

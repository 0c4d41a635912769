// What the rest of the server sees of the processes that render sources.

import type { AppEnv, ResolvedSource } from '../../app/index.ts';
import type { Client, NamespacedName } from '../../kube/client.ts';
import type { Resource } from '../../kube/resource.ts';
import type { AppObject } from '../api/types.ts';
import type { SourceLocator, SourceSnapshot } from '../sources/types.ts';

export interface RenderRequest {
  readonly app: AppObject;
  /** Its credentials also serve for the charts on the same host. */
  readonly locator: SourceLocator;
  readonly snapshot: SourceSnapshot;
  /** Connects to the App's clusters with the App's identity, and gets the warnings. */
  readonly env: AppEnv;
  /** The server's own cluster as the App's ServiceAccount, for `paramsFrom` and `decryption`. */
  readonly home: Client;
  /** The snapshot is a pull request's, so its plan is shown to all who can read the repository. */
  readonly isUnreviewed?: boolean;
  /** Is filled in as the rendering goes, whether or not that succeeds. */
  readonly inputs: RenderInputs;
}

/** What a rendering has depended on. */
export interface RenderInputs {
  /** The files and folders that it read or looked for, relative to the root of the tree. `.` is everything. */
  readonly paths: Set<string>;
  /** The Secrets and ConfigMaps that it took parameters or keys from, or looked for. */
  readonly objects: ObjectRead[];
}

export interface ObjectRead extends Required<NamespacedName> {
  readonly resource: Resource;
  /** The client that read it. */
  readonly client: Client;
  /** Undefined if the object was missing. */
  readonly resourceVersion: string | undefined;
}

export interface Renderers {
  /** The source can be rendered until `task` ends. What it has rendered stays good afterwards. */
  withSource<Result>(request: RenderRequest, task: (source: ResolvedSource) => Promise<Result>): Promise<Result>;
}

// The messages between the server and a renderer. A job stands alone and only reads, so any renderer can run it, and it
// can be run again.

import type { Problem } from '../../base/errors.ts';
import type { Target } from '../../app/index.ts';
import type { App } from '../../engine/index.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { RelayedAnswer, RelayedRead } from '../../kube/relayed-client.ts';
import type { ParamsRead } from '../../sources/index.ts';
import type { AppObjectSpec } from '../api/types.ts';
import type { HostPatterns } from '../hosts.ts';
import type { SourceTree } from '../sources/types.ts';

export interface RenderJob {
  readonly name: string;
  /** Of the App itself. */
  readonly namespace: string;
  /** Of its `source`, only the path. */
  readonly spec: AppObjectSpec;
  readonly tree: SourceTree;
  readonly allowsCode: boolean;
  readonly isUnreviewed: boolean;
  readonly sourceHosts: HostPatterns;
  /** Without this, the job only resolves the App. */
  readonly rendering?: RenderingOrder | undefined;
}

export interface RenderingOrder {
  readonly targets: readonly JobTarget[];
  /** The address of the server's own cluster. */
  readonly home: string;
  readonly ageIdentities: readonly string[];
  readonly login: ChartLogin | undefined;
}

/** The source's own login, for the charts on its host. */
export interface ChartLogin {
  readonly host: string;
  readonly authorization: string | undefined;
  readonly roots: readonly string[] | undefined;
}

export interface JobTarget {
  readonly target: Target;
  readonly app: App;
  readonly cluster: Pick<Cluster, 'context' | 'server' | 'namespace'>;
}

/** One of a job's targets, by its index, or the server's own cluster. */
export type JobCluster = number | 'home';

export interface JobResult {
  /** A packed spec or rendering, serialized. Undefined if the job has failed. */
  readonly output: Uint8Array | undefined;
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
  readonly paths: readonly string[];
  readonly params: readonly Omit<ParamsRead, 'hasChanged'>[];
}

export type ServerMessage =
  | { readonly type: 'job'; readonly id: number; readonly job: RenderJob }
  /** Withdraws a job, unless it has started. */
  | { readonly type: 'drop'; readonly id: number }
  | { readonly type: 'answer'; readonly readId: number; readonly answer: RelayedAnswer };

/** A renderer runs its jobs one at a time, so a read, a result or its death is about the one that started last. */
export type RendererMessage =
  | { readonly type: 'ready' }
  | { readonly type: 'started'; readonly id: number }
  | { readonly type: 'read'; readonly readId: number; readonly cluster: JobCluster; readonly read: RelayedRead }
  | { readonly type: 'result'; readonly result: JobResult; readonly residentBytes: number | undefined };

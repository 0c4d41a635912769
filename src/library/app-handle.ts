// What `openApp` takes and gives: an app with a source, in one cluster or in a fleet.

import type { ClusterStatusState } from '../app/cluster-states.ts';
import type { Problem } from '../base/errors.ts';
import type { Revision } from '../engine/model/changes.ts';
import type { AppStatus } from '../engine/status.ts';
import type { ConnectOptions } from '../kube/cluster.ts';
import type { ApplyOptions, RemovalOptions, ReturnOptions, SavedOption, WritingOptions } from './options.ts';
import type { RolloutPlan } from './plans.ts';

/** For `openApp`: which app, where its source is, and how to reach its clusters. */
export interface OpenAppOptions extends ConnectOptions {
  /** The project file or its folder. The default is the nearest trueup.yaml. */
  project?: string | undefined;
  /** One of the project's environments. */
  environment?: string | undefined;
  /** Manifests, kustomizations, charts, Jsonnet or modules, in place of a project. */
  paths?: readonly string[] | undefined;
  /** The repository that has the project or the paths. */
  git?: GitSourceOptions | undefined;
  /** The app's name. The default is the project's. */
  app?: string | undefined;
  /** The default is the environment's, or else the context's. */
  namespace?: string | undefined;
  /** Disregard the project's context and server, as a program that runs in the cluster must. */
  inCluster?: boolean | undefined;
  /** Lets a kustomization have `helmCharts`, or read files outside its folder. */
  kustomize?: { helmCharts?: boolean; filesAbove?: boolean } | undefined;
}

export interface GitSourceOptions {
  url: string;
  /** A branch, a tag, a commit, or a range of tags such as `^1.2`. The default is the repository's own. */
  ref?: string | undefined;
  /** The folder in it. The default is its root. */
  path?: string | undefined;
  /** Run its TypeScript, JavaScript and Jsonnet, and fetch its remote bases and charts. */
  allowCode?: boolean | undefined;
  /** The https:// and oci:// URLs at which it may use charts, even without `allowCode`. */
  allowRepositories?: readonly string[] | undefined;
  /** Files of SSH or OpenPGP public keys. Only what one of them has signed is taken. */
  signedBy?: readonly string[] | undefined;
  /** What must be signed. The default is the commit or its tag. */
  signed?: 'commit' | 'tag' | 'both' | undefined;
}

export interface ClusterSelection {
  /** Only these clusters of a fleet. */
  clusters?: readonly string[] | undefined;
  signal?: AbortSignal | undefined;
}

export interface FleetOptions extends ClusterSelection {
  /** Plan without the clusters of a fleet that are down. The run writes to the others, and then fails. */
  skipUnreachable?: boolean | undefined;
}

export interface RenderingOptions {
  /** Parameters for every component. They win over the project's and the files'. */
  params?: Record<string, unknown> | undefined;
  /** Parameters for single components, by their names. They win over `params`. */
  componentParams?: Record<string, Record<string, unknown>> | undefined;
  /** YAML files of parameters. */
  valuesFiles?: readonly string[] | undefined;
  /** Only these components of the project. The others are left as they are. */
  components?: readonly string[] | undefined;
  /** In place of `git.ref`. */
  ref?: string | undefined;
}

/** For an `AppHandle`'s `plan`. */
export interface RolloutOptions extends RenderingOptions, FleetOptions, WritingOptions, SavedOption {
  /** Delete the whole app from these clusters of the fleet. */
  removeFrom?: readonly string[] | undefined;
  /** Stop asking after these clusters, which have left the project. */
  forget?: readonly string[] | undefined;
}

/** For an `AppHandle`'s `startSync`. Its signal stops the sync. */
export interface StartSyncOptions
  extends RenderingOptions, ClusterSelection, WritingOptions, Pick<ApplyOptions, 'timeout' | 'history'> {
  /** Milliseconds between two polls of a repository. The default is 30 seconds. */
  interval?: number | undefined;
  /** A larger prune is held back: a number of objects, or a share. The default is half, and at least 10. */
  maxPrune?: number | `${number}%` | undefined;
  /** Report drift, and write nothing. */
  reportOnly?: boolean | undefined;
  /** Wait, and when a source fails return to the last good revision. */
  rollbackOnFailure?: boolean | undefined;
  /** Of several processes, let only one write at a time. */
  leaderElect?: boolean | undefined;
  /** Where to serve `/healthz`, `/readyz` and `/metrics`. The default host is 127.0.0.1. */
  listen?: { host?: string; port: number } | undefined;
  /** Gets every entry of the log, which is otherwise dropped. No entry holds a Secret's value. */
  log?: ((entry: SyncLogEntry) => void) | undefined;
}

export interface SyncLogEntry {
  readonly level: 'debug' | 'info' | 'warn' | 'error';
  /** A fixed phrase, such as `applied`. */
  readonly message: string;
  readonly problems?: readonly Problem[] | undefined;
  readonly [field: string]: unknown;
}

/** A sync that has started. It outlasts a broken source or a cluster that is down, and logs them. */
export interface RunningSync {
  /** Why it is not ready, as `/readyz` says. Empty once it is. */
  unready(): string[];
  /** Resolves once it is ready. Rejects with the reasons if it is stopped before that. */
  ready(): Promise<void>;
  /** Like aborting the signal, and then waiting for `stopped`. */
  stop(): Promise<void>;
  /** Resolves once it has been stopped, has recorded that, and has freed its Leases. */
  readonly stopped: Promise<void>;
}

/** An app's readiness and drift in each of its clusters. */
export interface RolloutStatus {
  /** Whether every cluster is ready, or is right not to have the app. `trueup status` then exits with 0. */
  readonly healthy: boolean;
  /** A cluster that is `absent` or `unreachable` has only a `reason`. */
  readonly clusters: readonly (Partial<Omit<AppStatus, 'warnings'>> & {
    readonly cluster: string;
    readonly state: ClusterStatusState;
    /** In a fleet: the latest release that the cluster has. */
    readonly release?: string | undefined;
    readonly reason?: string;
  })[];
  readonly warnings: readonly Problem[];
}

/** An app and its connections. Each call reads the source afresh, as a command does, and calls may overlap. */
export interface AppHandle {
  /** Renders the source, and plans every cluster. Writes nothing. */
  plan(options?: RolloutOptions): Promise<RolloutPlan>;
  /** Plans the return to a stored release. */
  planRollback(options?: ReturnOptions & FleetOptions): Promise<RolloutPlan>;
  /** Plans the app's removal. */
  planDelete(options?: RemovalOptions & FleetOptions): Promise<RolloutPlan>;
  status(options?: ClusterSelection & Pick<WritingOptions, 'protectable'>): Promise<RolloutStatus>;
  /** For each cluster that has the app: the revisions that are kept, oldest first. */
  history(options?: ClusterSelection): Promise<{ readonly cluster: string; readonly revisions: readonly Revision[] }[]>;
  /** Keeps the app matching its source, and repairs drift, in this process. It holds the process until it is stopped. */
  startSync(options?: StartSyncOptions): Promise<RunningSync>;
  /** Makes the app's sync, wherever that runs, write nothing until `resume`. False if none has answered. */
  pause(options?: ClusterSelection & { reason?: string | undefined }): Promise<boolean>;
  resume(options?: ClusterSelection): Promise<boolean>;
  /** Lets the sync make the prune that it holds back, if that is still the one with the `heldPrune.id` of `status`. */
  allowPrune(id: string, options?: ClusterSelection): Promise<boolean>;
  /** Ends its connections, which its plans and syncs need too. They do not keep a program from ending. */
  close(): void;
}

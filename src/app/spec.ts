// What the functions of this layer are given: an app, and the world to run it in.

import type { Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import type { DesiredState, Policy } from '../engine/index.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Commit } from '../objects/commit.ts';
import type { Path } from '../objects/data/path.ts';
import type { KubeObject } from '../objects/types.ts';
import type { Candidate, IgnoreRule, OverrideRule, PlacementRules } from '../placement/index.ts';
import type { Layer, Overrides, ProjectEnvironment, Setting, SourceAccess, SourceContext } from '../sources/index.ts';

/** What a front end provides. */
export interface AppEnv {
  /** Undefined is the current context. The caller keeps the connections, and closes them. */
  readonly connect: (context: string | undefined) => Promise<Cluster>;
  readonly signal: AbortSignal;
  /** For the programs that render a source. */
  readonly variables: Environment;
  /** What the path `-` reads. */
  readonly stdin?: SourceContext['stdin'];
  readonly onWarning: (warning: Problem) => void;
  /** Called now and then while a request for a plan keeps being retried. */
  readonly onRetry?: ((message: string) => void) | undefined;
  /** Set if the source is in a checkout of a repository. */
  readonly checkout?: SourceCheckout | undefined;
  /** Set if the source's files were fetched into a temporary folder. */
  readonly tree?: TreeConfinement | undefined;
}

export interface SourceCheckout {
  readonly commit: Commit;
  /** Where the same files can be fetched again. The URL has no login. */
  readonly place: { readonly repository: string; readonly ref: string; readonly path: string };
}

export interface TreeConfinement {
  /** Keeps every rendering inside the folder. */
  readonly context: Partial<SourceContext>;
  /** Makes the objects' files relative to the folder. */
  readonly renameOrigins: (objects: readonly object[]) => void;
}

export interface AppSpec {
  readonly name: string;
  readonly source: AppSource;
  /** The clusters to act on: the only one, or the selected ones of a fleet. */
  readonly targets: readonly Target[];
  /** Set for an environment that has `clusters`. Only a fleet probes its clusters, and records members and releases. */
  readonly fleet: Fleet | undefined;
  readonly missingJobs: Policy['missingJobs'];
}

export interface SourceOptions {
  readonly app?: string | undefined;
  readonly paths?: readonly string[] | undefined;
  readonly kustomizations?: readonly string[] | undefined;
  /** The project file or its folder. The default is the nearest trueup.yaml. */
  readonly project?: string | undefined;
  readonly environment?: string | undefined;
  readonly components?: readonly string[] | undefined;
  /** Parameters that the caller has read. The values files and the settings win over them. */
  readonly layers?: readonly Layer[] | undefined;
  readonly valuesFiles?: readonly string[] | undefined;
  readonly settings?: readonly Setting[] | undefined;
  readonly skipHooks?: boolean | undefined;
  /** What every kustomization may do, besides what its component allows. */
  readonly kustomize?: SourceContext['kustomize'];
  /** Like a component's, for a source that is only paths. */
  readonly helm?: SourceContext['helm'];
  readonly substitute?: boolean | undefined;
  /** These apply after a project's. */
  readonly rules?: GivenRules | undefined;
  readonly readiness?: DesiredState['readiness'];
  /** For the program that decrypts a values file. The default is this process's environment. */
  readonly decryption?: Pick<SourceContext, 'env' | 'signal'> | undefined;
  /** Is told of the project file and the values files before they are read. */
  readonly access?: SourceAccess | undefined;
}

export interface GivenRules {
  /** The path of the field that holds the two lists, by which a problem names a rule. */
  readonly path: Path;
  /** The code of such a problem. */
  readonly code: string;
  readonly overrides: readonly OverrideRule[];
  readonly ignore: readonly IgnoreRule[];
}

export interface AppSource extends Pick<
  SourceOptions,
  | 'app'
  | 'paths'
  | 'kustomizations'
  | 'components'
  | 'skipHooks'
  | 'kustomize'
  | 'helm'
  | 'substitute'
  | 'rules'
  | 'readiness'
> {
  /** Undefined for a source that is only paths. */
  readonly environment: ProjectEnvironment | undefined;
  readonly overrides: Overrides;
  /** Only another process has its files. */
  readonly isRemote?: true;
  /** Set if a program has the objects in memory. */
  readonly given?: ObjectsInMemory | undefined;
}

export interface ObjectsInMemory extends Pick<DesiredState, 'readiness' | 'description'> {
  readonly load: () => Promise<Iterable<object>>;
}

/** A cluster that the app goes to. Its `name` is empty if the app has no fleet. */
export interface Target extends Candidate {
  /** Undefined is the current context. */
  readonly context: string | undefined;
  /** The address that the context must lead to. */
  readonly server?: string | undefined;
  /** The default is the context's. */
  readonly namespace?: string | undefined;
}

/** How a caller narrows or completes what the project says about clusters. */
export interface TargetOptions {
  readonly namespace?: string | undefined;
  readonly context?: string | undefined;
  /** Only these clusters of a fleet. */
  readonly clusters?: readonly string[] | undefined;
  /** Disregard the project's context and server, as a Pod must. */
  readonly inCluster?: boolean | undefined;
}

export interface Fleet extends PlacementRules {
  /** Every cluster, selected or not. */
  readonly targets: readonly Target[];
  readonly waves: readonly Wave[];
  /** Whether placement must ask every cluster, because what one gets depends on what the others have. */
  readonly needsEveryone: boolean;
}

export interface Wave {
  readonly clusters: readonly string[];
  /** Milliseconds for which the wave must stay ready before the next starts. */
  readonly soak: number;
  readonly maxParallel: number;
}

export interface RenderOptions {
  readonly context?: Partial<SourceContext> | undefined;
  /** Clusters that the app is leaving. Their shares go to the others. */
  readonly without?: readonly string[] | undefined;
}

export interface Rendering {
  /** By target name, for all of a fleet's clusters, selected or not. */
  readonly desired: ReadonlyMap<string, DesiredState>;
  /** The objects of every component, even if only some are selected. A fleet's release is derived from these. */
  readonly whole: ReadonlyMap<string, readonly KubeObject[]>;
  /** Clusters that are not connected, and whose objects might be different if they were. */
  readonly provisional: ReadonlySet<string>;
}

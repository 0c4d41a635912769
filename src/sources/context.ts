import type { Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import type { Capabilities } from '../kube/capabilities.ts';
import type { Client } from '../kube/client.ts';
import type { Resource } from '../kube/resource.ts';
import type { TlsClient } from '../kube/transport/tls/client.ts';
import type { ReleaseReader } from '../objects/chart-render.ts';
import type { JsonObject } from '../objects/data/values.ts';
import type { DocumentLookup } from '../objects/document-cache.ts';
import type { KubeObject } from '../objects/types.ts';
import type { ModuleThread } from './formats/module-thread.ts';

/** Is told what a source is about to read or run. A method may throw to forbid it. */
export interface SourceAccess {
  /** `path` is a file or a whole folder. `only` narrows a folder to the file names that match. */
  read(path: string, only?: RegExp): void;
  /** The source at `file` runs code, or can reach beyond its own files. */
  run(file: string, why: string): void;
  /**
   * A download is about to ask `url`, which a redirect, an index or a registry may have named. With this method, `run`
   * is not told of charts that are downloaded.
   */
  connect?(url: URL): void;
  /** SOPS may ask a key service for the key of `file`, with whatever identity the machine has in its cloud. */
  askKeyService?(file: string): void;
  /** A chart's `lookup` gets stand-ins for Secrets' values, since strangers will see what it renders. */
  readonly hidesLookedUpSecrets?: boolean;
  /** Takes the place of the logins that Helm and Docker have stored. `roots` are certificates. */
  loginFor?(url: URL): { readonly authorization?: string | undefined; readonly roots?: readonly string[] | undefined };
}

export interface ChartCluster {
  /** For `lookup`. */
  readonly client: Client;
  readonly releases: ReleaseReader;
  /** For a Tanka environment, which names its cluster. */
  readonly context: string;
  readonly server: string;
}

/** Where `paramsFrom` reads. `namespace` is the app's. */
export interface ParamsCluster {
  readonly client: Client;
  readonly namespace: string;
}

/** A Secret or a ConfigMap that parameters were looked for in. */
export interface ParamsRead {
  readonly resource: Resource;
  readonly namespace: string;
  readonly name: string;
  readonly hasChanged: () => Promise<boolean>;
}

/** What a source does with parameters, by their top-level names. */
export interface ParamUsage {
  /** False only if it cannot use the parameter. */
  readonly uses: (name: string) => boolean;
  /** The names that it is known to read, set or not. */
  readonly names: () => string[];
}

export interface HelmOptions {
  readonly release?: string | undefined;
  readonly hooks?: 'run' | 'refuse' | 'skip' | undefined;
  readonly crds?: 'upgrade' | 'create' | 'skip' | undefined;
}

export interface KustomizeOptions {
  readonly helmCharts?: boolean | undefined;
  readonly filesAbove?: boolean | undefined;
}

/** The inputs of rendering a source, besides its path. */
export interface SourceContext {
  /** The component's name, or else the app's. */
  readonly name: string;
  readonly namespace: string;
  readonly environment: string;
  readonly params: JsonObject;
  /** In a project: those of the parameters that were given to this component alone. */
  readonly ownParams?: JsonObject | undefined;
  /** Without it, a project is rendered without its `paramsFrom`, and with a warning. */
  readonly paramsCluster?: ParamsCluster | undefined;
  readonly onParamsRead?: ((read: ParamsRead) => void) | undefined;
  /** Called by a source that takes parameters. */
  readonly onParamUsage?: ((usage: ParamUsage) => void) | undefined;
  /** The parameters that were decrypted or read from the cluster, which no message may show. */
  readonly decrypted?: readonly JsonObject[] | undefined;
  /** Gives undefined when there is no cluster. Only charts and modules call it. */
  readonly capabilities: () => Promise<Capabilities | undefined>;
  /** Where `lib/` and `vendor/` are looked for. */
  readonly root: string;
  /** A project's trueup.lock, which need not exist. */
  readonly lockFile?: string | undefined;
  readonly env: Environment;
  /** For a chart: the cluster that it is rendered for. Without one, it is rendered as an install that finds nothing. */
  readonly cluster?: (() => Promise<ChartCluster | undefined>) | undefined;
  /** The objects of the components that this one depends on, as far as they are not applied yet. */
  readonly earlierObjects?: (() => Promise<readonly KubeObject[]>) | undefined;
  readonly helm?: HelmOptions | undefined;
  readonly kustomize?: KustomizeOptions | undefined;
  /** For a caller that does not apply the objects: which of a chart's hooks it wants. */
  readonly showsHook?: ((hook: object) => boolean) | undefined;
  /** Added to every loaded object. */
  readonly annotations?: Readonly<Record<string, string>> | undefined;
  readonly restartOnConfigChange?: boolean | undefined;
  readonly stdin?: AsyncIterable<Uint8Array | string> | undefined;
  readonly onWarning?: ((warning: Problem) => void) | undefined;
  /** Caches the sources that take no parameters, for rendering once for each cluster of a fleet. */
  readonly reusable?: Map<string, Promise<object[]>> | undefined;
  readonly access?: SourceAccess | undefined;
  /** Lets the modules of one rendering share a thread. */
  readonly modules?: ModuleThread | undefined;
  /** For a source in a temporary folder: the lasting name of a file that is passed along with the objects. */
  readonly nameOf?: ((file: string) => string) | undefined;
  readonly signal?: AbortSignal | undefined;
  /** If given, a document that the engine knows is not parsed, and is returned as a `CachedDocument`. */
  readonly documentLookup?: Promise<DocumentLookup | undefined> | undefined;
}

/** What it takes to run a program for a source. */
export type ProgramContext = Pick<SourceContext, 'env' | 'signal' | 'onWarning' | 'access'> & {
  /** For downloads that trust the system's roots, which take a tenth of a second to parse. */
  readonly systemTls?: TlsClient | undefined;
};

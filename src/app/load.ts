import type { Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import { capabilitiesOf } from '../kube/capabilities.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { KubeObject } from '../objects/types.ts';
import { appNamed, releaseReader } from '../engine/index.ts';
import { hookSpecOf } from '../objects/hooks.ts';
import { isDnsLabel } from '../objects/identity.ts';
import { loadPaths, type ChartCluster } from '../sources/index.ts';

/** For `load`. */
export interface LoadOptions {
  /** A chart's values, Jsonnet's `std.extVar("params")`, and a module's `params`. */
  params?: Record<string, unknown>;
  /** A chart's release name. The default is `app`. */
  name?: string;
  /** The app that the objects are for, which stores a chart's render. The default is `name`. */
  app?: string;
  /** The namespace that charts and modules are rendered for. The default is the cluster's, or `default`. */
  namespace?: string;
  /** The cluster that charts and modules are rendered for. A chart's `lookup` reads it. */
  cluster?: Cluster;
  /** Lets a kustomization have `helmCharts`, or read files outside its folder. */
  kustomize?: { helmCharts?: boolean; filesAbove?: boolean };
  /** What the path `-` reads. The default is the process's standard input. */
  stdin?: AsyncIterable<Uint8Array | string>;
  /** Told of files that were passed over, and of YAML that may not mean what it seems to. */
  onWarning?: (warning: Problem) => void;
  signal?: AbortSignal;
  /** @internal */
  env?: Environment;
}

/**
 * Reads each path as what is there: YAML or JSON (a file, a folder, or `-` for standard input), a kustomization, a
 * chart, Jsonnet, or a TypeScript or JavaScript module, which it runs afresh, in a thread. The objects remember where they came from, for
 * later errors. They are validated when they are planned.
 */
export async function load(paths: string | readonly string[], options: LoadOptions = {}): Promise<KubeObject[]> {
  const { cluster, stdin, onWarning, signal, name = 'app', app = name } = options;
  const namespace = options.namespace ?? cluster?.namespace ?? 'default';
  const chartCluster = async (): Promise<ChartCluster | undefined> => {
    if (!cluster) return undefined;
    const client = cluster.client.with({ signal });
    // A release's name may have dots, and then no app is named after it.
    const releases = releaseReader(client, appNamed(isDnsLabel(app) ? app : 'app', namespace));
    return { client, releases, context: cluster.context, server: cluster.server };
  };
  return (await loadPaths([paths].flat(), {
    name,
    namespace,
    cluster: chartCluster,
    showsHook: (hook) => hookSpecOf(hook)?.events.some((event) => event !== 'test') ?? true,
    params: options.params ?? {},
    capabilities: async () => cluster && capabilitiesOf(cluster.client.with({ signal })),
    kustomize: options.kustomize,
    environment: '',
    root: '.',
    env: options.env ?? process.env,
    stdin,
    onWarning,
    signal,
  })) as KubeObject[];
}

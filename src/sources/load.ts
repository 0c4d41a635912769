import type { Problem } from '../base/errors.ts';
import type { Environment } from '../base/programs.ts';
import { capabilitiesOf } from '../kube/capabilities.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { KubeObject } from '../objects/types.ts';
import { loadPaths } from './paths.ts';

/** For `load`. */
export interface LoadOptions {
  /** A chart's values, Jsonnet's `std.extVar("params")`, and a module's `params`. */
  params?: Record<string, unknown>;
  /** A chart's release name. The default is `app`. */
  name?: string;
  /** The namespace that charts and modules are rendered for. The default is the cluster's, or `default`. */
  namespace?: string;
  /** The cluster whose version and APIs charts and modules are rendered for. */
  cluster?: Cluster;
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
  const { cluster, stdin, onWarning, signal } = options;
  return (await loadPaths([paths].flat(), {
    name: options.name ?? 'app',
    namespace: options.namespace ?? cluster?.namespace ?? 'default',
    params: options.params ?? {},
    capabilities: async () => cluster && capabilitiesOf(cluster.client.with({ signal })),
    environment: '',
    root: '.',
    env: options.env ?? process.env,
    stdin,
    onWarning,
    signal,
  })) as KubeObject[];
}

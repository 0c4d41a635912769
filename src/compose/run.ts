// The controller service: from files or from the cluster's objects, with leader election and reloading.

import { hash } from 'node:crypto';
import { inBackground } from '../base/async.ts';
import { problemsOf } from '../base/errors.ts';
import { ServerSideChildStrategy, ThreeWayChildStrategy } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { rateLimiter, runWithLeaderElection, type Rate, type Runtime, type Service } from '../runtime/index.ts';
import { FileTracker, waitForFileChange } from '../sources/index.ts';
import type { ControllerSettings } from './controller.ts';
import type { ControllerDefinition } from './definition.ts';
import { loadControllers, type ControllerIo } from './load.ts';
import { ControllerManager } from './manager.ts';

export interface RunControllersOptions extends ControllerSettings {
  readonly connect: () => Promise<Cluster>;
  readonly signal: AbortSignal;
  readonly io: ControllerIo;
  /** Files of controllers. With none, the cluster's CompositeControllers and DecoratorControllers are run. */
  readonly paths: readonly string[];
  /** Controllers that a program has defined, to run in place of files. */
  readonly definitions?: ControllerDefinition[];
  /** Reload the files when they change. */
  readonly watch?: boolean | undefined;
  /** Which of the cluster's controllers to run. */
  readonly labelSelector?: string | undefined;

  readonly leaderElect?: boolean | undefined;
  readonly leaseName?: string | undefined;
  readonly leaseNamespace?: string | undefined;
  readonly serverSideApply?: { readonly fieldManager?: string | undefined } | undefined;
  readonly requestRate?: Rate | undefined;
}

/** Sharing Metacontroller's Lease keeps the two from running the same controllers at once. */
export const METACONTROLLER_LEASE = 'metacontroller';

/** Loads the files, and returns the function that starts the service. A bad file thus fails before anything listens. */
export async function controllerService(
  options: RunControllersOptions,
): Promise<(runtime: Runtime) => Promise<Service>> {
  const { paths, io, signal, namespace, labelSelector, leaseNamespace, serverSideApply, requestRate } = options;
  let tracker = new FileTracker();
  let definitions = options.definitions ?? (await loadControllers(paths, tracker, io)).definitions;
  return async (runtime) => {
    const cluster = await options.connect();
    const limit = requestRate && rateLimiter(requestRate, cluster.client.clock);
    const client = cluster.client.with({ signal, ...(limit && { limit }) });
    runtime.log.write('info', 'starting', { context: cluster.context, server: cluster.server, namespace });

    let manager: ControllerManager | undefined;
    const strategy = serverSideApply
      ? new ServerSideChildStrategy(serverSideApply.fieldManager ?? 'metacontroller')
      : new ThreeWayChildStrategy();
    const revisionNamespace = namespace ?? leaseNamespace ?? cluster.namespace;
    const leaseName = options.leaseName ?? defaultLeaseName(definitions, labelSelector);
    const lease = options.leaderElect ? { namespace: leaseNamespace ?? revisionNamespace, name: leaseName } : undefined;
    const start = (leading: Client): ControllerManager => {
      manager = new ControllerManager(runtime, leading, { ...options, strategy, revisionNamespace, lease });
      if (definitions.length > 0) manager.run(definitions);
      else manager.watchCluster(labelSelector);
      return manager;
    };
    // Files that fail to load leave the controllers running as they were.
    const reloadForever = async (): Promise<never> => {
      for (;;) {
        tracker = await waitForFileChange(client, tracker);
        try {
          ({ definitions } = await loadControllers(paths, tracker, io));
          manager?.run(definitions);
          runtime.log.write('info', 'reloaded');
        } catch (error) {
          runtime.log.write('error', 'cannot reload', { problems: problemsOf(error) });
        }
      }
    };
    if (options.watch) void inBackground(reloadForever());

    return runWithLeaderElection(runtime, client, lease && { lease }, start);
  };
}

/** Processes that run different controllers get different Leases, so that they do not wait for each other. */
export function defaultLeaseName(fromFiles: readonly ControllerDefinition[], labelSelector = ''): string {
  const selection = [...fromFiles.map(({ name }) => name).sort(), labelSelector].join('');
  return selection ? `trueup-controller-${hash('sha256', selection, 'hex').slice(0, 8)}` : METACONTROLLER_LEASE;
}

// The controller service: from files or from the cluster's objects, with leader election and reloading.

import { hash } from 'node:crypto';
import { inBackground } from '../base/async.ts';
import { problemsOf } from '../base/errors.ts';
import { ServerSideChildStrategy, ThreeWayChildStrategy } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { rateLimiter, runWithLeaderElection, type Rate, type Runtime, type Service } from '../runtime/index.ts';
import { FileTracker, waitForFileChange } from '../sources/index.ts';
import { checkWebhookSettings } from './admission/address.ts';
import type { WebhookSettings } from './admission/define.ts';
import type { AdmissionHook } from './admission/hook.ts';
import { AdmissionService } from './admission/service.ts';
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
  readonly defined?: { definitions: ControllerDefinition[]; admission: AdmissionHook[] };
  /** With false, `validate` and `mutate` are not served. */
  readonly webhooks?: WebhookSettings | false | undefined;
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
  if (options.webhooks) checkWebhookSettings(options.webhooks);
  let tracker = new FileTracker();
  let loaded = options.defined ?? (await loadControllers(paths, tracker, io));
  const runsCluster = !options.defined && paths.length === 0;
  return async (runtime) => {
    const cluster = await options.connect();
    const limit = requestRate && rateLimiter(requestRate, cluster.client.clock);
    const client = cluster.client.with({ signal, ...(limit && { limit }) });
    runtime.log.write('info', 'starting', { context: cluster.context, server: cluster.server, namespace });

    let manager: ControllerManager | undefined;
    const applyManager = serverSideApply && (serverSideApply.fieldManager ?? 'metacontroller');
    const strategy = applyManager ? new ServerSideChildStrategy(applyManager) : new ThreeWayChildStrategy();
    const revisionNamespace = namespace ?? leaseNamespace ?? cluster.namespace;
    const leaseName = options.leaseName ?? defaultLeaseName(loaded.definitions, loaded.admission, labelSelector);
    const lease = options.leaderElect ? { namespace: leaseNamespace ?? revisionNamespace, name: leaseName } : undefined;
    const admission = new AdmissionService(runtime, client, {
      webhooks: runsCluster ? false : (options.webhooks ?? {}),
      namespace,
      leaseNamespace: lease?.namespace ?? revisionNamespace,
      isElected: lease !== undefined,
      applyManager,
    });
    await admission.serve(loaded.admission);
    const start = (leading: Client): ControllerManager => {
      admission.lead(leading);
      manager = new ControllerManager(runtime, leading, { ...options, strategy, revisionNamespace, lease });
      if (runsCluster) manager.watchCluster(labelSelector);
      else manager.run(loaded.definitions);
      return manager;
    };
    // Files that fail to load leave the controllers running as they were.
    const reloadForever = async (): Promise<never> => {
      for (;;) {
        tracker = await waitForFileChange(client, tracker);
        try {
          const reloaded = await loadControllers(paths, tracker, io);
          await admission.serve(reloaded.admission);
          loaded = reloaded;
          manager?.run(loaded.definitions);
          runtime.log.write('info', 'reloaded');
        } catch (error) {
          runtime.log.write('error', 'cannot reload', { problems: problemsOf(error) });
        }
      }
    };
    if (options.watch) void inBackground(reloadForever());

    return admission.beside(runWithLeaderElection(runtime, admission.client, lease && { lease }, start));
  };
}

/** Processes that run different controllers get different Leases, so that they do not wait for each other. */
export function defaultLeaseName(
  fromFiles: readonly ControllerDefinition[],
  admission: readonly AdmissionHook[],
  labelSelector = '',
): string {
  // An operator keeps its Lease when it gains or loses an admission hook.
  const names =
    fromFiles.length > 0 ? fromFiles.map(({ name }) => name) : [...new Set(admission.map(({ name }) => name))];
  const selection = [...names.sort(), labelSelector].join('');
  return selection ? `trueup-controller-${hash('sha256', selection, 'hex').slice(0, 8)}` : METACONTROLLER_LEASE;
}

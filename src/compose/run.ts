// `trueup controller`: the controller service for files, which it can reload, or for the cluster's objects.

import { inBackground } from '../base/async.ts';
import { problemsOf } from '../base/errors.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Runtime, Service } from '../runtime/index.ts';
import { FileTracker, waitForFileChange } from '../sources/index.ts';
import { checkWebhookSettings } from './admission/address.ts';
import { loadControllers, type ControllerIo } from './load.ts';
import { startControllerService, type ControllerServiceOptions } from './service.ts';

export interface RunControllersOptions extends ControllerServiceOptions {
  readonly connect: () => Promise<Cluster>;
  readonly io: ControllerIo;
  /** Files of controllers. With none, the cluster's CompositeControllers and DecoratorControllers are run. */
  readonly paths: readonly string[];
  /** Reload the files when they change. */
  readonly watch?: boolean | undefined;
}

/** Loads the files, and returns the function that starts the service. A bad file thus fails before anything listens. */
export async function controllerService(
  options: RunControllersOptions,
): Promise<(runtime: Runtime) => Promise<Service>> {
  const { paths, io, signal } = options;
  if (options.webhooks) checkWebhookSettings(options.webhooks);
  let tracker = new FileTracker();
  const loaded = paths.length > 0 ? await loadControllers(paths, tracker, io) : undefined;
  return async (runtime) => {
    const cluster = await options.connect();
    const service = await startControllerService(runtime, cluster, loaded, options);
    // Files that fail to load leave the controllers running as they were.
    const reloadForever = async (): Promise<never> => {
      const client = cluster.client.with({ signal });
      for (;;) {
        tracker = await waitForFileChange(client, tracker);
        try {
          await service.replace(await loadControllers(paths, tracker, io));
          runtime.log.write('info', 'reloaded');
        } catch (error) {
          runtime.log.write('error', 'cannot reload', { problems: problemsOf(error) });
        }
      }
    };
    if (options.watch) void inBackground(reloadForever());
    return service;
  };
}

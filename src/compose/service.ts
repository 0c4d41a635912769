// The controller service: controllers under leader election, and admission hooks beside them.

import { hash } from 'node:crypto';
import { ServerSideChildStrategy, ThreeWayChildStrategy } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import type { Cluster } from '../kube/cluster.ts';
import { rateLimiter, runWithLeaderElection, type Rate, type Runtime, type Service } from '../runtime/index.ts';
import type { WebhookSettings } from './admission/define.ts';
import type { AdmissionHook } from './admission/hook.ts';
import { AdmissionService } from './admission/service.ts';
import type { ControllerSettings } from './controller.ts';
import type { ControllerDefinition } from './definition.ts';
import { ControllerManager } from './manager.ts';

/** What some files, or a program, have defined. */
export interface DefinedControllers {
  readonly definitions: readonly ControllerDefinition[];
  readonly admission: readonly AdmissionHook[];
}

export interface ControllerServiceOptions extends ControllerSettings {
  readonly signal: AbortSignal;
  /** With false, `validate` and `mutate` are not served. */
  readonly webhooks?: WebhookSettings | false | undefined;
  /** Which of the cluster's controllers to run. */
  readonly labelSelector?: string | undefined;

  readonly leaderElect?: boolean | undefined;
  readonly leaseName?: string | undefined;
  readonly leaseNamespace?: string | undefined;
  readonly serverSideApply?: { readonly fieldManager?: string | undefined } | undefined;
  readonly requestRate?: Rate | undefined;
}

interface ControllerService extends Service {
  /** Runs these in place of the earlier ones. If it throws, those stay. */
  replace(defined: DefinedControllers): Promise<void>;
}

/** Sharing Metacontroller's Lease keeps the two from running the same controllers at once. */
export const METACONTROLLER_LEASE = 'metacontroller';

/** With nothing `defined`, it runs the cluster's CompositeControllers and DecoratorControllers. */
export async function startControllerService(
  runtime: Runtime,
  cluster: Cluster,
  defined: DefinedControllers | undefined,
  options: ControllerServiceOptions,
): Promise<ControllerService> {
  const { signal, namespace, labelSelector, leaseNamespace, serverSideApply, requestRate } = options;
  const limit = requestRate && rateLimiter(requestRate, cluster.client.clock);
  const client = cluster.client.with({ signal, ...(limit && { limit }) });
  runtime.log.write('info', 'starting', { context: cluster.context, server: cluster.server, namespace });

  let current = defined ?? { definitions: [], admission: [] };
  let manager: ControllerManager | undefined;
  const applyManager = serverSideApply && (serverSideApply.fieldManager ?? 'metacontroller');
  const strategy = applyManager ? new ServerSideChildStrategy(applyManager) : new ThreeWayChildStrategy();
  const revisionNamespace = namespace ?? leaseNamespace ?? cluster.namespace;
  const leaseName = options.leaseName ?? defaultLeaseName(current.definitions, current.admission, labelSelector);
  const lease = options.leaderElect ? { namespace: leaseNamespace ?? revisionNamespace, name: leaseName } : undefined;
  const admission = new AdmissionService(runtime, client, {
    webhooks: defined ? (options.webhooks ?? {}) : false,
    namespace,
    leaseNamespace: lease?.namespace ?? revisionNamespace,
    isElected: lease !== undefined,
    applyManager,
  });
  await admission.serve(current.admission);
  const lead = (leading: Client): ControllerManager => {
    admission.lead(leading);
    manager = new ControllerManager(runtime, leading, { ...options, strategy, revisionNamespace, lease });
    if (defined) manager.run(current.definitions);
    else manager.watchCluster(labelSelector);
    return manager;
  };
  return {
    ...admission.beside(runWithLeaderElection(runtime, admission.client, lease && { lease }, lead)),
    replace: async (next) => {
      await admission.serve(next.admission);
      current = next;
      manager?.run(current.definitions);
    },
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

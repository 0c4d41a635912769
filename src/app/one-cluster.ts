// An app for a caller that has connected to its one cluster already, and has any objects in memory.

import { childController } from '../base/async.ts';
import { appNamed, Plan, PlanError } from '../engine/index.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { AppPlan, AppPlanOptions } from './app-plan.ts';
import { connectApp, type ConnectedApp } from './connect.ts';
import { planApp, type Operation } from './plan.ts';
import type { ObjectsInMemory } from './spec.ts';

export interface AppPlace {
  readonly app: string;
  /** The default is the context's. */
  readonly namespace?: string | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Reads no file and no project. Warnings are left in the plan or the status that has them. */
export async function appIn(cluster: Cluster, place: AppPlace, given?: ObjectsInMemory): Promise<ConnectedApp> {
  const { name, namespace } = appNamed(place.app, place.namespace ?? cluster.namespace);
  const { signal = childController().signal } = place;
  return connectApp(
    { connect: async () => cluster, signal, variables: {}, onWarning: () => {} },
    {
      name,
      source: { environment: undefined, overrides: { files: [], settings: [] }, given },
      targets: [{ name: '', context: undefined, namespace }],
      fleet: undefined,
      missingJobs: 'recreate',
    },
  );
}

/** Like `planApp`, but a plan that cannot be applied is thrown, in a `PlanError`. */
export async function planIn(app: ConnectedApp, operation: Operation, options: AppPlanOptions): Promise<AppPlan> {
  const plan = await planApp(app, operation, options);
  const [refused] = plan.refused ?? [];
  if (refused) throw new PlanError(Plan.dataOf(refused).problems, refused);
  return plan;
}

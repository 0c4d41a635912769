// An app in one cluster, with its objects in memory.

import { appPlanOf, type AppPlanOptions, type TargetPlan } from '../app/app-plan.ts';
import type { ConnectedApp } from '../app/connect.ts';
import { appIn, planIn } from '../app/one-cluster.ts';
import type { Operation } from '../app/plan.ts';
import { inBackground } from '../base/async.ts';
import { TrueupError } from '../base/errors.ts';
import { appNamed } from '../engine/model/app.ts';
import type { Revision } from '../engine/model/changes.ts';
import { PlanError, type Plan } from '../engine/plan/plan.ts';
import { readStatus, type AppStatus } from '../engine/status.ts';
import type { Cluster } from '../kube/cluster.ts';
import { applyEvents } from './apply.ts';
import { connected } from './connected.ts';
import { removalOf, rollbackOf, savedPlansOf, writingOf } from './operations.ts';
import type { ApplyOptions, AppOptions, PlanDeleteOptions, PlanOptions, RollbackOptions } from './options.ts';
import { holding } from './plans.ts';
import { runOf, type Run } from './run.ts';

/** Works out what it takes to make the app match `objects`, and checks it with the server. Writes nothing. */
export async function plan(cluster: Cluster, options: PlanOptions): Promise<Plan> {
  const objects = inBackground(Promise.resolve(options.objects).then(iterable));
  const { app, namespace, signal, readiness, description } = options;
  const saved = await savedPlansOf(options);
  const asked = writingOf(options);
  const { policy, options: place } = saved?.complete({ app, namespace }, asked.policy) ?? { ...asked, options };
  const given = { load: () => objects, readiness, description };
  const opened = await appIn(connected(cluster), { app, namespace: place.namespace, signal }, given);
  return planOnly(opened, { type: 'apply', saved }, { ...asked, policy });
}

/** Works out what it takes to remove an app. Writes nothing. */
export async function planDelete(cluster: Cluster, options: PlanDeleteOptions): Promise<Plan> {
  return planOnly(await appIn(connected(cluster), options), ...removalOf(options));
}

/** An ordinary plan, with the usual guards, whose source is a stored revision. Applying it adds a new revision. */
export async function planRollback(cluster: Cluster, options: RollbackOptions): Promise<Plan> {
  return planOnly(await appIn(connected(cluster), options), ...rollbackOf(options));
}

function iterable<Objects extends object>(objects: Objects): Objects {
  if (!objects || Symbol.iterator in Object(objects)) return objects;
  throw new TrueupError({ code: 'InvalidArgument', message: 'the option objects must be a list, even of one object' });
}

async function planOnly(app: ConnectedApp, operation: Operation, options: AppPlanOptions): Promise<Plan> {
  const planned = await planIn(app, operation, options).catch((error: unknown) => {
    if (!(error instanceof PlanError)) throw error;
    const failures = app.spec.targets.map((target) => ({ target, error }));
    holding(error.plan, { plan: appPlanOf(app, options, { results: [], failures }), operation: operation.type });
    throw error;
  });
  return holding((planned.targets[0] as TargetPlan).plan, { plan: planned, operation: operation.type });
}

/** `planDelete` and then `apply`. It ends when everything is gone. */
export function deleteApp(cluster: Cluster, options: PlanDeleteOptions & Omit<ApplyOptions, 'wait' | 'history'>): Run {
  async function* events(): ReturnType<typeof applyEvents> {
    yield* applyEvents(await planDelete(cluster, options), options);
  }
  return runOf('deleteApp', events());
}

/** An app's readiness and drift, from the cluster alone. Writes nothing. */
export async function status(
  cluster: Cluster,
  options: AppOptions & Pick<PlanOptions, 'protectable'>,
): Promise<AppStatus> {
  const { app, namespace, protectable, signal } = options;
  return (
    await readStatus(connected(cluster).client, appNamed(app, namespace ?? cluster.namespace), { protectable, signal })
  ).status;
}

/** The revisions that are kept, oldest first. */
export async function history(cluster: Cluster, options: AppOptions): Promise<Revision[]> {
  const { appHistory } = await import('../app/status.ts');
  return (await appHistory(await appIn(connected(cluster), options))).clusters.flatMap(({ revisions }) => revisions);
}

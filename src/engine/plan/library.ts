// Planning as the library offers it.

import { inBackground } from '../../base/async.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { ReadinessRule } from '../../objects/readiness/rules.ts';
import { appNamed, appNotFound } from '../model/app.ts';
import { policyOf } from '../model/policy.ts';
import { Plan } from './plan.ts';
import { planFor, type PlanRequest } from './planner.ts';

/**
 * A Kubernetes object, or a list of them. Plain objects fit, and so do instances from cdk8s, kubernetes-models and
 * the official client. The type is wide because each is checked when it is planned.
 */
export type Manifest = object;

/** Names an app in a cluster. */
export interface AppOptions {
  /** The app's name. */
  app: string;
  /** The app's namespace, and the default for its objects. The default is the context's. */
  namespace?: string | undefined;
  signal?: AbortSignal | undefined;
}

interface CommonOptions extends AppOptions {
  /** Delete claims and volumes, and Namespaces and CRDs that hold objects which are not the app's. */
  allowDataLoss?: boolean | undefined;
  /** Search every kind for members, to recover from a lost parent Secret. */
  sweep?: boolean | undefined;
  /** Where `trueup.dev/protect` is honoured, each as `KIND` or `KIND/NAME`. The default is everywhere. */
  protectable?: readonly string[] | undefined;
  /** Run no hook. The change counts as if they had all succeeded. */
  skipHooks?: boolean | undefined;
  /** The most requests at once, in planning and in applying. The default is 64. */
  concurrency?: number | undefined;
}

/** For `plan`. */
export interface PlanOptions extends CommonOptions {
  /** Pass the promise from `load` itself, and the cluster is read while the files are parsed. */
  objects: Iterable<Manifest> | PromiseLike<Iterable<Manifest>>;
  /** Delete members that are no longer declared. The default is true. */
  prune?: boolean | undefined;
  /** Dry-run every object, instead of only those whose metadata shows a change. */
  verify?: boolean | undefined;
  /** Create the app's namespace if it is missing. It does not become a member. */
  createNamespace?: boolean | undefined;
  /** Take over objects that belong to another app, a Helm release or a controller. */
  adopt?: boolean | undefined;
  /** Delete and create again the objects that cannot be changed in place. */
  replace?: boolean | undefined;
  /** Also remove fields that were added by hand with kubectl. */
  revertEdits?: boolean | undefined;
  /** The plan will be applied with `wait`, so it may prune configuration that only a rollout's old Pods still need. */
  wait?: boolean | undefined;
  /** Readiness for custom kinds, in CEL. The rules are stored with the app, for `status`. */
  readiness?: readonly ReadinessRule[] | undefined;
  /** A few words for the history, such as a commit. */
  description?: string | undefined;
}

/** For `planDelete`. */
export interface PlanDeleteOptions extends CommonOptions {
  /** Let go of every object, and delete none. */
  orphan?: boolean | undefined;
  /** Plan nothing, instead of failing, if there is no such app. */
  ignoreNotFound?: boolean | undefined;
}

/** Works out what it takes to make the app match `objects`, and checks it with the server. Writes nothing. */
export async function plan(cluster: Cluster, options: PlanOptions): Promise<Plan> {
  const objects = inBackground(Promise.resolve(options.objects));
  return planFor(cluster.client, { ...requestOf(cluster, options), load: () => objects });
}

/** Works out what it takes to remove an app. Writes nothing. */
export async function planDelete(cluster: Cluster, options: PlanDeleteOptions): Promise<Plan> {
  // A program may pass the options of its `plan` here too, and those that are about applying must have no effect.
  const { app, namespace, concurrency, signal, allowDataLoss, sweep, protectable, orphan, skipHooks } = options;
  const request = requestOf(cluster, { app, namespace, concurrency, signal });
  const policy = policyOf({ allowDataLoss, sweep, protectable, orphan, skipHooks });
  const result = await planFor(cluster.client, { ...request, policy, operation: 'delete' });
  const { parent, removals } = Plan.dataOf(result);
  if (!parent && removals.length === 0 && !options.ignoreNotFound) throw appNotFound(request.app);
  return result;
}

/** @internal */
export function requestOf(cluster: Pick<Cluster, 'namespace'>, options: Omit<PlanOptions, 'objects'>): PlanRequest {
  const { readiness, description, concurrency, signal, wait } = options;
  const app = appNamed(options.app, options.namespace ?? cluster.namespace);
  return { app, policy: policyOf({ ...options, orphan: false }), readiness, description, concurrency, signal, wait };
}

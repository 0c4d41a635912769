// The options for making, applying and showing a plan, which are the command's flags.

import type { Plan } from '../engine/plan/plan.ts';
import type { ReadinessRule } from '../objects/readiness/rules.ts';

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

/** For every plan. */
export interface CommonOptions {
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

/** For a plan that writes objects: an apply, or a rollback. */
export interface WritingOptions extends CommonOptions {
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
  /** Its run will wait until everything is ready, so it may prune configuration that only old Pods still need. */
  wait?: boolean | undefined;
}

export interface SavedOption {
  /**
   * What `savePlan` or `trueup diff --out` gave, as text or parsed. The new plan makes just the writes that were
   * saved, with the consents given then, or else planning fails with `StalePlan`. The source must be the same.
   */
  saved?: string | object | undefined;
}

export interface RemovalOptions extends CommonOptions {
  /** Let go of every object, and delete none. */
  orphan?: boolean | undefined;
  /** Plan nothing, instead of failing, if there is no such app. */
  ignoreNotFound?: boolean | undefined;
}

export interface ReturnOptions extends WritingOptions {
  /** The default is the latest good revision that differs from the current. */
  revision?: number | undefined;
  /** A release's ID, or a commit or its start, instead of `revision`. */
  release?: string | undefined;
}

/** For `plan`. */
export interface PlanOptions extends AppOptions, WritingOptions, SavedOption {
  /** Pass the promise from `load` itself, and the cluster is read while the files are parsed. */
  objects: Iterable<Manifest> | PromiseLike<Iterable<Manifest>>;
  /** Readiness for custom kinds, in CEL. The rules are stored with the app, for `status`. */
  readiness?: readonly ReadinessRule[] | undefined;
  /** A few words for the history, such as a commit. */
  description?: string | undefined;
}

/** For `planDelete`. */
export interface PlanDeleteOptions extends AppOptions, RemovalOptions {}

/** For `planRollback`. */
export interface RollbackOptions extends AppOptions, ReturnOptions {}

/** For `apply`. */
export interface ApplyOptions {
  /** Also wait until every object is ready, and every pruned one is gone. The default is as the plan was told. */
  wait?: boolean | undefined;
  /** Milliseconds, from the start in each cluster, after which any wait fails. By default each gets five minutes. */
  timeout?: number | undefined;
  /**
   * Make just the writes that the plan shows. Every cluster is checked first, and if an object that the plan writes
   * has changed, nothing is written and the run fails with `StalePlan`. By default the app is then planned again.
   */
  exact?: boolean | undefined;
  /** Wait, and if the run fails, return each cluster that it wrote to to its last good revision. It still fails. */
  rollbackOnFailure?: boolean | undefined;
  /**
   * Asked if the app changed after it was planned, and the new plan deletes or replaces something that the old one
   * did not. The default is to go on.
   */
  approve?: ((plan: Plan) => boolean | Promise<boolean>) | undefined;
  /** How many revisions to keep; 0 for none. The app remembers it. The default is 10. */
  history?: number | undefined;
  /** Stops the run: it finishes the writes under way, records what it did and frees the Lease. */
  signal?: AbortSignal | undefined;
}

/** For `formatPlan`. */
export interface FormatOptions {
  /** `markdown` fits in a pull request's comment, and keeps all text from manifests in code. The default is `text`. */
  format?: 'text' | 'markdown' | undefined;
  /** `summary` is a line for each object. The default, `clipped`, cuts long values and long lists of fields. */
  detail?: 'summary' | 'clipped' | 'full' | undefined;
}

import { inBackground, limiter, scoped } from '../../base/async.ts';
import { byText } from '../../base/collections.ts';
import { describeProblem, TrueupError, type Problem } from '../../base/errors.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { DocumentLookup } from '../../objects/document-cache.ts';
import { statusReaderFor, type ReadinessRule } from '../../objects/readiness/rules.ts';
import { appNamed, appNotFound } from '../model/app.ts';
import { countActions, isWrite, type Change, type Counts } from '../model/changes.ts';
import type { PreparedObject } from '../model/desired-object.ts';
import { computePlan, type PlanData, type PlanRequest } from './compute.ts';
import { prepare, type PreparedObjects } from '../desired/prepare.ts';
import { changeOfRemoval, changeOfStep } from '../model/steps.ts';
import { checkProtectable } from '../guards/protection.ts';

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

export const DEFAULT_CONCURRENCY = 64;

/** What applying would do. It holds no Secret's value that `JSON.stringify` or `console.log` could show. */
export class Plan {
  readonly app: string;
  readonly namespace: string;
  /** One for each object, unchanged ones included: the declared in their order, then the rest. */
  readonly changes: readonly Change[];
  readonly counts: Counts;
  /** Whether any object would be written or deleted. */
  readonly hasChanges: boolean;
  readonly warnings: readonly Problem[];
  readonly #data: PlanData;

  /** @internal */
  constructor(data: PlanData) {
    const { request, appNamespace, steps, removals } = data;
    const changes = [...[...steps.values()].map(changeOfStep), ...removals.map(changeOfRemoval)];
    if (appNamespace === 'missing' && request.createNamespace) {
      const object = { group: '', kind: 'Namespace', namespace: '', name: request.app.namespace };
      changes.unshift({ action: 'create', object, fields: [], notes: ['it does not become a member of the app'] });
    }
    this.#data = data;
    this.app = request.app.name;
    this.namespace = request.app.namespace;
    this.changes = changes;
    this.counts = countActions(changes.map(({ action }) => action));
    this.hasChanges = changes.some(({ action }) => isWrite(action));
    this.warnings = inSourceOrder(data.warnings);
  }

  /** @internal */
  static dataOf(plan: Plan): PlanData {
    return plan.#data;
  }
}

/** Some objects cannot be applied, so none will be. `plan` shows the others, and what needs replacing. */
export class PlanError extends TrueupError {
  override name = 'PlanError';
  readonly plan: Plan;

  /** @internal */
  constructor(problems: readonly Problem[], plan: Plan) {
    super(inSourceOrder(problems));
    this.plan = plan;
  }
}

function inSourceOrder(problems: readonly Problem[]): Problem[] {
  const distinct = new Map(problems.map((problem) => [describeProblem(problem), problem]));
  return [...distinct.values()].sort(
    byText((problem) => `${problem.file ?? ''}\0${String(problem.line ?? 0).padStart(9)}\0${describeProblem(problem)}`),
  );
}

/** @internal */
export function planOf(data: PlanData): Plan {
  const result = new Plan(data);
  if (data.problems.length > 0) throw new PlanError(data.problems, result);
  return result;
}

/** Works out what it takes to make the app match `objects`, and checks it with the server. Writes nothing. */
export function plan(cluster: Cluster, options: PlanOptions): Promise<Plan> {
  const objects = inBackground(Promise.resolve(options.objects));
  return planSource(cluster, options, () => objects);
}

/** @internal */
export type ObjectLoader = (documentLookup: Promise<DocumentLookup | undefined>) => Promise<Iterable<Manifest>>;

/** @internal What only trueup's own front ends may ask of a plan. */
export type Steering = Pick<
  PlanRequest,
  'selection' | 'reviewed' | 'prunesOnly' | 'isTolerant' | 'runsJobsOnce' | 'amend'
> & {
  /** For a source that is only a part of the app. */
  readonly mayBeEmpty?: boolean;
  /** Lets plans for several clusters share their copies of the objects. */
  readonly prepared?: WeakMap<object, PreparedObject>;
};

/** @internal For a front end that reads files itself, and so can pass over the documents that the app knows. */
export async function planSource(
  cluster: Pick<Cluster, 'client' | 'namespace'>,
  options: Omit<PlanOptions, 'objects'>,
  source: ObjectLoader,
  { mayBeEmpty, prepared: shared, ...steering }: Steering = {},
): Promise<Plan> {
  let prepared: Promise<PreparedObjects> | undefined;
  const input: PlanRequest['input'] = (documentLookup) =>
    (prepared ??= source(documentLookup).then((objects) => {
      const ready = prepare(objects, shared);
      return mayBeEmpty ? ready : notEmpty(ready);
    }));
  const { adopt = false, replace = false, revertEdits = false, createNamespace = false, verify = false } = options;
  const readiness = options.readiness?.map(({ kind, ready, failed }) => ({ kind, ready, ...(failed && { failed }) }));
  const statusReader = await statusReaderFor(readiness ?? []);
  const mode = options.prune === false ? 'no-prune' : 'prune';
  return planOf(
    await data(cluster, options, {
      input,
      mode,
      consent: { adopt, replace, revertEdits },
      createNamespace,
      verify,
      readiness,
      statusReader,
      description: options.description,
      ...steering,
    }),
  );
}

function notEmpty(input: PreparedObjects): PreparedObjects {
  if (input.objects.length > 0) return input;
  const empty = {
    message: 'the source holds no objects, so applying it would empty the app',
    hint: 'to remove the app, use `trueup delete`',
  };
  throw new TrueupError(input.problems.length > 0 ? input.problems : empty);
}

/** Works out what it takes to remove an app. Writes nothing. */
export async function planDelete(cluster: Cluster, options: PlanDeleteOptions): Promise<Plan> {
  const result = await data(cluster, options, {
    input: async () => prepare([]),
    mode: options.orphan ? 'orphan' : 'delete',
    consent: { adopt: false, replace: false, revertEdits: false },
    createNamespace: false,
    verify: false,
    statusReader: await statusReaderFor([]),
  });
  if (!result.parent && result.removals.length === 0 && !options.ignoreNotFound) throw appNotFound(result.request.app);
  return planOf(result);
}

function data(
  cluster: Pick<Cluster, 'client' | 'namespace'>,
  options: CommonOptions,
  rest: Omit<PlanRequest, 'app' | keyof CommonOptions>,
): Promise<PlanData> {
  const { allowDataLoss = false, sweep = false, concurrency = DEFAULT_CONCURRENCY, protectable } = options;
  checkProtectable(protectable);
  if (!Number.isInteger(concurrency) || concurrency < 1)
    throw new TrueupError('concurrency must be a whole number, at least 1');
  const app = appNamed(options.app, options.namespace ?? cluster.namespace);
  const request = { ...rest, app, allowDataLoss, sweep, concurrency, protectable };
  return scoped(options.signal, (signal) =>
    computePlan(cluster.client.with({ signal, limit: limiter(concurrency) }), request),
  );
}

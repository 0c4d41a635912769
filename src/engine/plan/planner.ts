import { limiter, scoped } from '../../base/async.ts';
import { failOn, TrueupError } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { STORAGE_CLASSES } from '../../kube/resource.ts';
import { emptyFilesOf } from '../../objects/empty-files.ts';
import { isCreatedByApply } from '../../objects/hooks.ts';
import { kindKey } from '../../objects/identity.ts';
import { statusReaderFor, type ReadinessRule } from '../../objects/readiness/rules.ts';
import { inputsOf } from '../../objects/renderer-inputs.ts';
import { prepare } from '../desired/prepare.ts';
import { checkProtectable } from '../guards/protection.ts';
import type { App } from '../model/app.ts';
import type { PreparedObject } from '../model/desired-object.ts';
import type { Policy } from '../model/policy.ts';
import type { Step } from '../model/steps.ts';
import type { ComputeRequest, LoadedObjects, PlannerReads } from './compute-request.ts';
import { computePlan } from './compute.ts';
import { withLastingObstacles } from './obstacles.ts';
import type { PlanData, PlanFilter } from './plan-data.ts';
import { Plan, PlanError, type PlanContext } from './plan.ts';
import { sparingComponents } from './release-plan.ts';
import { keepingOwnersOfSpared } from './removals.ts';
import type { ComponentSelection } from './selection.ts';
import { lateBindingClasses } from './volume-binding.ts';

export const DEFAULT_CONCURRENCY = 64;

/** Called while the cluster is being read. It is called again only if another run has made a chart's render stale. */
export type ObjectLoader = (reads: PlannerReads) => Promise<Iterable<object>>;

/** Everything that decides a plan, apart from the cluster. */
export interface PlanRequest {
  readonly app: App;
  /** The default is `apply`. */
  readonly operation?: PlanData['operation'] | undefined;
  readonly policy: Policy;
  /** The desired objects. A `delete` has none. */
  readonly load?: ObjectLoader | undefined;
  /** An empty source is normally refused. One that is only a part of the app need not be. */
  readonly mayBeEmpty?: boolean | undefined;
  /** Lets the plans for several clusters share their validated copies of the objects. */
  readonly prepared?: WeakMap<object, PreparedObject> | undefined;
  /** The plan will be applied with a wait, so it may prune what only the old Pods of a rollout still need. */
  readonly wait?: boolean | undefined;
  /**
   * An app with no parent has members only if it has lost that. A member that a stale list lacks is then still found by
   * its dry run, or if it is not declared, by the next plan.
   */
  readonly listsNewAppFromCache?: boolean | undefined;
  readonly selection?: ComponentSelection | undefined;
  readonly readiness?: readonly ReadinessRule[] | undefined;
  /** Other namespaces that the policy's `createNamespace` covers, if the app has objects in them. */
  readonly namespaces?: readonly string[] | undefined;
  readonly description?: string | undefined;
  readonly restoredRenders?: PlanData['restoredRenders'];
  readonly filters?: readonly PlanFilter[] | undefined;
  readonly concurrency?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Plans one app in one cluster. Writes nothing, and throws a `PlanError` if the plan cannot be applied. */
export async function planFor(client: Client, request: PlanRequest): Promise<Plan> {
  const {
    app,
    operation = 'apply',
    policy,
    selection,
    namespaces,
    description,
    restoredRenders,
    concurrency = DEFAULT_CONCURRENCY,
  } = request;
  checkProtectable(policy.protectable);
  if (!Number.isInteger(concurrency) || concurrency < 1)
    throw new TrueupError({ code: 'InvalidArgument', message: 'concurrency must be a whole number, at least 1' });
  const rules = request.readiness ?? [];
  const readiness = rules.map(({ kind, ready, failed }) => ({ kind, ready, ...(failed && { failed }) }));
  // A rule that is not valid is reported before any request.
  await statusReaderFor(readiness);

  const waits = request.wait ?? false;
  let loaded: Promise<LoadedObjects> | undefined;
  const load: ComputeRequest['load'] = (reads) => (loaded ??= loadObjects(request, reads));
  const compute = (reader: Client): Promise<PlanData> =>
    computePlan(reader, {
      app,
      operation,
      policy,
      selection,
      namespaces,
      readiness,
      description,
      restoredRenders,
      load,
      waits,
      listsNewAppFromCache: request.listsNewAppFromCache,
    });
  const planThrough = async (reader: Client, filters: readonly PlanFilter[]): Promise<Plan> => {
    let data = await compute(reader);
    if (data.problems.some(({ code }) => code === 'StaleRender')) {
      loaded = undefined;
      data = await compute(reader);
    }
    for (const filter of filters) if (data.problems.length === 0) data = await filter(data);
    data = withLastingObstacles(await keepingOwnersOfSpared(reader, data));
    const spared = data.removals.filter(({ action, code }) => action === 'keep' && !code);
    data = { ...data, releases: sparingComponents(data.releases, spared, data.parent?.releases) };
    // A filter may have spared an object that the server would not let go.
    const rejected =
      policy.onRejection === 'fail-plan' ? data.removals.filter(({ action }) => action === 'delete') : [];
    const problems = [...data.problems, ...rejected.flatMap((removal) => removal.problems ?? [])];
    const statusReader = await statusReaderFor(readiness, await lateBindingClassesOf(reader, data));
    const replan: PlanContext['replan'] = (next, filter) => planThrough(next, filter ? [...filters, filter] : filters);
    const result = new Plan({ ...data, problems }, { client, concurrency, statusReader, replan });
    if (problems.length > 0) throw new PlanError(problems, result);
    return result;
  };
  return scoped(request.signal, (signal) =>
    planThrough(client.with({ signal, limit: limiter(concurrency) }), request.filters ?? []),
  );
}

function lateBindingClassesOf(client: Client, { steps }: PlanData): Promise<string[]> {
  const ofKind = (kind: string): Step[] => [...steps.values()].filter(({ desired }) => desired.kind === kind);
  const claims = ofKind('PersistentVolumeClaim').map(({ action, live }) => (action === 'replace' ? undefined : live));
  const declared = ofKind(kindKey(STORAGE_CLASSES)).map(({ desired }) => desired.object);
  return lateBindingClasses(client, claims, declared);
}

async function loadObjects({ load, mayBeEmpty, prepared }: PlanRequest, reads: PlannerReads): Promise<LoadedObjects> {
  const objects = (await load?.(reads)) ?? [];
  const loaded = { ...prepare(objects, prepared), emptyFiles: emptyFilesOf(objects), inputs: inputsOf(objects) };
  if (!load || mayBeEmpty || loaded.objects.some((item) => !('object' in item) || isCreatedByApply(item.object)))
    return loaded;
  failOn(loaded.problems);
  throw new TrueupError({
    code: 'EmptySource',
    message: 'the source holds no objects, so applying it would empty the app',
    hint: 'to remove the app, use `trueup delete`',
  });
}

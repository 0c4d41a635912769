// Decides what to do about each declared object.

import { inBackground } from '../../base/async.ts';
import { getOrSet, groupBy } from '../../base/collections.ts';
import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import { ApiError, ConnectionError } from '../../kube/api-error.ts';
import type { Client } from '../../kube/client.ts';
import { formatPath } from '../../objects/data/path.ts';
import { CRD, isContainer, refOf } from '../../objects/identity.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import { unknownFields } from '../../objects/schema.ts';
import type { KubeObject } from '../../objects/types.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import { namespaceKey } from '../desired/dependencies.ts';
import { expectsItsKind } from '../desired/resolve.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import type { Inventory } from '../model/inventory.ts';
import type { LiveObject } from '../model/live-object.ts';
import { warningsOnly } from '../model/progress.ts';
import { InvalidObjectError } from '../model/rejections.ts';
import { skippedStep, type Step } from '../model/steps.ts';
import type { ResourceManager } from '../resource/manager.ts';
import type { Autoscalers } from '../resource/server-side/autoscalers.ts';
import { schemaChecker } from '../resource/server-side/schema-check.ts';
import { ServerSideApply } from '../resource/server-side/strategy.ts';
import { deferredValidation } from './deferred-validation.ts';
import { provenUnchanged } from './fast-path.ts';
import type { LabelSearch } from './label-search.ts';
import { finishedJobStep, missingJobsPolicy, withKnownOutcome } from './missing-jobs.ts';
import { isTerminating, type NamespaceState } from './namespaces.ts';
import { isAdmissionRule, Obstacles } from './obstacles.ts';
import type { PlanData } from './plan-data.ts';

export interface StepsRequest extends Pick<
  PlanData,
  'app' | 'policy' | 'parent' | 'discovery' | 'digestKey' | 'dependencies' | 'restoredRenders'
> {
  readonly desired: ReadonlyMap<string, DesiredObject>;
  readonly search: LabelSearch;
  /** From `readRedeclared`. */
  readonly readings: ReadonlyMap<string, Promise<KubeObject | undefined>>;
  /** The namespaces that the app uses but does not declare. */
  readonly namespaces: ReadonlyMap<string, NamespaceState>;
  /** Those of them that are the components' own, which the policy may have created like the app's. */
  readonly creatable: readonly string[];
  readonly autoscalers: Autoscalers;
  /** The members that the run prunes, unless a guard keeps them. */
  readonly pruned: readonly LiveObject[];
  /** The hooks that the run creates before some of its members. */
  readonly earlyHooks: readonly DesiredObject[];
  readonly warn: (warning: Problem) => void;
}

/** The members whose declaration has changed will need a diff whatever the lists show, so reading them need not wait. */
export function readRedeclared(
  client: Client,
  desired: Iterable<DesiredObject>,
  inventory: Inventory,
): StepsRequest['readings'] {
  const readings = new Map<string, Promise<KubeObject | undefined>>();
  for (const { key, digest, served, resource, ref } of desired)
    if (served && (inventory.get(key)?.digest ?? digest) !== digest)
      readings.set(key, inBackground(client.get(resource, ref)));
  return readings;
}

export async function planSteps(
  manager: ResourceManager,
  request: StepsRequest,
): Promise<{ steps: Map<string, Step>; problems: Problem[]; obstacles: Obstacles }> {
  const { app, policy, parent, discovery, digestKey, desired, dependencies, search, namespaces, autoscalers } = request;
  const { found } = search;
  const inventory: Inventory = parent?.inventory ?? new Map();
  const failsObjects = policy.onRejection === 'fail-object';
  const missingJobs = missingJobsPolicy(policy.missingJobs, parent);
  const steps = new Map<string, Step>();
  const unusable = namespaceProblems(request);
  const problems = [...unusable].flatMap(([name, problem]) => (failsObjects && name !== app.namespace ? [] : problem));

  const fastPath = { client: manager.client, search, policy, inventory, digestKey, autoscalers };
  const proven = await provenUnchanged(fastPath, desired.values());

  const willChange = ({ key, digest }: DesiredObject): boolean =>
    found.get(key)?.object.metadata.annotations?.[DIGEST_ANNOTATION] !== digest ||
    (inventory.has(key) && !proven.has(key));
  const obstacles = await Obstacles.read({ ...request, steps, mayChange: willChange });
  const strategy = new ServerSideApply({
    app,
    policy,
    discovery,
    inventory,
    digestKey,
    autoscalers,
    deferValidation: deferredValidation(desired, dependencies, obstacles, willChange, request.earlyHooks),
    isRollback: request.restoredRenders !== undefined,
    progress: warningsOnly(manager.client.clock, request.warn),
  });

  const absence = new Map<string, boolean>();
  const isAbsent = (name: string): boolean =>
    namespaces.get(name) === 'missing' ||
    isTerminating(namespaces.get(name)) ||
    steps.get(namespaceKey(name))?.action === 'create';
  /** Why an object cannot exist yet, or will not by the time that it is written. */
  const absentContainer = ({ ref, provider }: DesiredObject): string | undefined => {
    if (getOrSet(absence, ref.namespace, () => isAbsent(ref.namespace)))
      return `the namespace ${ref.namespace} does not exist yet`;
    return provider && steps.get(provider)?.desired.kind === CRD && steps.get(provider)?.action === 'create'
      ? 'its CRD does not exist yet'
      : undefined;
  };
  // The server would quietly drop a field that the new CRD no longer has.
  const isRedefined = ({ provider }: DesiredObject): boolean =>
    provider !== undefined && (steps.get(provider)?.fields?.length ?? 0) > 0;
  const checkSchema = schemaChecker(manager.client, app);
  /** If the declaration is the one last applied, only a drift repair has failed, and that need not block the rest. */
  const fail = (step: Step, rejections: readonly Problem[], isInvalid: boolean): void => {
    const { key, digest, served } = step.desired;
    const entry = inventory.get(key);
    const isInForce = served && entry?.digest === digest && !entry.retired;
    if (failsObjects && isInForce) steps.set(key, skippedStep(step));
    else if (failsObjects && !isInvalid) steps.set(key, { ...step, problems: rejections });
    else problems.push(...rejections);
  };
  /** What an operator may add the object's kind for. With all that long in place, the kind is more likely a mistake. */
  const originOfKind = (item: DesiredObject): DesiredObject | undefined => {
    const { key, provider = '' } = item;
    const keys = [provider, ...dependencies.awaitedBy(key).flatMap((awaited) => dependencies.behind(awaited))];
    const earlier = keys.flatMap((other) => desired.get(other) ?? []);
    const origin = earlier.find(willChange) ?? (parent?.state === 'succeeded' ? desired.get(provider) : earlier[0]);
    return origin ?? (expectsItsKind(item.object) ? item : undefined);
  };
  const decide = async (item: DesiredObject, unchecked: string | undefined): Promise<void> => {
    const attempt = { action: found.has(item.key) ? 'update' : 'create', desired: item } as const;
    const origin = item.absentKind && originOfKind(item);
    const unusableNamespace = failsObjects ? unusable.get(item.ref.namespace) : undefined;
    const refusal = (origin ? undefined : item.absentKind) ?? unusableNamespace;
    if (refusal) return fail(attempt, [refusal], false);
    if (origin) {
      const reason = `its kind is not served yet, and is waited for${origin === item ? '' : ` after ${describeRef(origin.ref)}`}`;
      return void steps.set(item.key, {
        action: 'create',
        desired: { ...item, provider: origin === item ? undefined : origin.key },
        unchecked: reason,
      });
    }
    try {
      if (unchecked && item.served && !item.provider) await checkSchema(item);
      const checked: Step = unchecked
        ? { action: 'create', desired: item, unchecked }
        : await manager.diff(strategy, {
            desired: item,
            isLikelyNew: !found.has(item.key),
            reading: request.readings.get(item.key),
          });
      const step =
        finishedJobStep(checked, inventory.get(item.key), missingJobs) ?? obstacles.withHeldAllocations(checked);
      const provider = desired.get(item.provider ?? '');
      if (provider?.kind === CRD && (step.unchecked || isRedefined(item))) checkAgainstCrd(item, provider);
      // If the fast path agrees with the dry run, its entry is kept, so that the inventory needs no write.
      steps.set(
        item.key,
        step.entry ? (proven.get(item.key) ?? withKnownOutcome(step, inventory.get(item.key))) : step,
      );
      if (step.problems) fail(step, step.problems, false);
    } catch (error) {
      // A failed connection or login is about the whole run, not about this object.
      if (!(error instanceof TrueupError) || error instanceof ApiError || error instanceof ConnectionError) throw error;
      fail(attempt, error.problems, error instanceof InvalidObjectError);
    }
  };
  // What is found about one round decides how a rejection in the next is read.
  const roundOf = ({ kind, ref }: DesiredObject): number => (isContainer(kind) ? 0 : isAdmissionRule(ref) ? 1 : 2);
  const rounds = groupBy(desired.values(), roundOf);
  for (const round of [0, 1, 2]) {
    const checks: Promise<void>[] = [];
    for (const item of rounds.get(round) ?? []) {
      const unchecked = absentContainer(item);
      const step = unchecked || policy.detect === 'dry-run' || isRedefined(item) ? undefined : proven.get(item.key);
      if (step) steps.set(item.key, step);
      else checks.push(decide(item, unchecked));
    }
    await Promise.all(checks);
  }
  const inOrder = new Map<string, Step>();
  for (const key of desired.keys()) {
    const step = steps.get(key);
    if (step) inOrder.set(key, step);
  }
  return { steps: inOrder, problems, obstacles };
}

function namespaceProblems(request: StepsRequest): Map<string, Problem> {
  const { app, policy, namespaces, creatable, desired, earlyHooks } = request;
  const problems = new Map<string, Problem>();
  for (const [name, state] of namespaces) {
    if (isTerminating(state)) {
      const [object, message] = [refOf(state), `is terminating: ${terminationBlockers(state)}`];
      problems.set(name, { code: 'Terminating', object, message, hint: 'wait until it is gone, and create it again' });
    }
    const isCreatable = name === app.namespace || creatable.includes(name);
    if (state !== 'missing' || (isCreatable && policy.createNamespace)) continue;
    if (earlyHooks.some(({ key }) => key === namespaceKey(name))) continue;
    const [message, hint] = [`the namespace "${name}" does not exist`, 'create it, or add the Namespace to the app'];
    const first = [...desired.values()].find(({ ref }) => ref.namespace === name);
    if (isCreatable) problems.set(name, { code: 'AppNamespaceNotFound', message, hint });
    else if (first) problems.set(name, problemAt(first, ['metadata', 'namespace'], 'NamespaceNotFound', message, hint));
  }
  return problems;
}

function checkAgainstCrd(item: DesiredObject, crd: DesiredObject): void {
  const hint = `check its spelling against ${describeRef(crd.ref)}`;
  const problems = unknownFields(item.object, crd.object, item.resource.version).map((path) =>
    problemAt(item, path, 'InvalidObject', `${formatPath(path)}: is not a field of ${item.ref.kind}`, hint),
  );
  if (problems.length > 0) throw new InvalidObjectError(problems, 422);
}

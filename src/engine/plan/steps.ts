// Decides what to do about each declared object.

import { getOrSet } from '../../base/collections.ts';
import { describeRef, TrueupError, type Problem } from '../../base/errors.ts';
import { ApiError, ConnectionError } from '../../kube/api-error.ts';
import { Writer } from '../../kube/writer.ts';
import { formatPath } from '../../objects/data/path.ts';
import { CRD, refOf } from '../../objects/identity.ts';
import { terminationBlockers } from '../../objects/readiness/readiness.ts';
import { outlineOf, unknownFields } from '../../objects/schema.ts';
import { DIGEST_ANNOTATION } from '../../objects/well-known.ts';
import { namespaceKey, type Dependencies } from '../desired/dependencies.ts';
import { isContainer } from '../desired/order.ts';
import { problemAt, type DesiredObject } from '../model/desired-object.ts';
import { InvalidObjectError, rejectionOf } from '../model/rejections.ts';
import { skippedStep, type Step } from '../model/steps.ts';
import { creationOf, diff, type DiffContext } from '../resource/server-side/diff.ts';
import { deferredValidation } from './deferred-validation.ts';
import { provenUnchanged } from './fast-path.ts';
import type { LiveObject } from './label-search.ts';
import { finishedJobStep, type Presumption } from './missing-jobs.ts';
import { isTerminating, type NamespaceState } from './namespaces.ts';

export interface WritesRequest {
  readonly desired: ReadonlyMap<string, DesiredObject>;
  readonly dependencies: Dependencies;
  readonly found: ReadonlyMap<string, LiveObject>;
  /** The namespaces that the app uses but does not declare. */
  readonly namespaces: ReadonlyMap<string, NamespaceState>;
  readonly createNamespace: boolean;
  readonly verify: boolean;
  readonly isTolerant: boolean;
  readonly presumes: Presumption;
}

export interface Writes {
  readonly steps: Map<string, Step>;
  readonly problems: Problem[];
  /** For checking an object again, if it changes before it is written. */
  readonly context: DiffContext;
}

export async function planSteps(base: Omit<DiffContext, 'deferValidation'>, request: WritesRequest): Promise<Writes> {
  const { desired, found, namespaces } = request;
  const steps = new Map<string, Step>();
  const unusable = namespaceProblems(base, request);
  const problems = [...unusable].flatMap(([name, problem]) =>
    request.isTolerant && name !== base.app.namespace ? [] : problem,
  );
  const willChange = ({ key, digest }: DesiredObject): boolean =>
    found.get(key)?.object.metadata.annotations?.[DIGEST_ANNOTATION] !== digest ||
    (base.inventory.has(key) && !proven.has(key));
  const context = { ...base, deferValidation: deferredValidation(desired, request.dependencies, willChange) };

  const proven = new Map<string, Step>();
  const lookups: Promise<unknown>[] = [];
  for (const item of desired.values()) {
    const verdict = provenUnchanged(context, item, found.get(item.key)?.object);
    if (verdict instanceof Promise) lookups.push(verdict.then((step) => step && proven.set(item.key, step)));
    else if (verdict) proven.set(item.key, verdict);
  }
  await Promise.all(lookups);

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
  const checkOutline = outlineChecker(context);
  /** Where the declaration is the one in force, only a repair has failed, and that need hold nothing up. */
  const fail = (step: Step, refusals: readonly Problem[], isInvalid: boolean): void => {
    const { key, digest, served } = step.desired;
    const entry = base.inventory.get(key);
    const isInForce = served && entry?.digest === digest && !entry.retired;
    if (request.isTolerant && isInForce) steps.set(key, skippedStep(step));
    else if (request.isTolerant && !isInvalid) steps.set(key, { ...step, problems: refusals });
    else problems.push(...refusals);
  };
  const decide = async (item: DesiredObject, unchecked: string | undefined): Promise<void> => {
    const attempt = { action: found.has(item.key) ? 'update' : 'create', desired: item } as const;
    const obstacle = request.isTolerant ? (item.absentKind ?? unusable.get(item.ref.namespace)) : undefined;
    if (obstacle) return fail(attempt, [obstacle], false);
    try {
      if (unchecked && item.served && !item.provider) await checkOutline(item);
      const checked: Step = unchecked
        ? { action: 'create', desired: item, unchecked }
        : await diff(context, item, !found.has(item.key));
      const step = (!checked.live && finishedJobStep(item, base.inventory.get(item.key), request.presumes)) || checked;
      const provider = desired.get(item.provider ?? '');
      if (provider?.kind === CRD && (step.unchecked || isRedefined(item))) checkAgainstCrd(item, provider);
      // Where both paths agree, the old entry stands, and the inventory needs no write.
      steps.set(item.key, step.entry ? (proven.get(item.key) ?? step) : step);
      if (step.problems) fail(step, step.problems, false);
    } catch (error) {
      // Trouble with the connection or the login is about the whole run, not about this object.
      if (!(error instanceof TrueupError) || error instanceof ApiError || error instanceof ConnectionError) throw error;
      fail(attempt, error.problems, error instanceof InvalidObjectError);
    }
  };
  for (const containers of [true, false]) {
    const checks: Promise<void>[] = [];
    for (const item of desired.values()) {
      if (isContainer(item.kind) !== containers) continue;
      const unchecked = absentContainer(item);
      const step = unchecked || request.verify || isRedefined(item) ? undefined : proven.get(item.key);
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
  return { steps: inOrder, problems, context };
}

function namespaceProblems(
  { app }: Pick<DiffContext, 'app'>,
  { namespaces, desired, createNamespace }: WritesRequest,
): Map<string, Problem> {
  const problemsWith = (name: string, state: NamespaceState): Problem[] => {
    const isAppNamespace = name === app.namespace;
    if (isTerminating(state))
      return [
        {
          object: refOf(state),
          message: `is terminating: ${terminationBlockers(state)}`,
          hint: 'wait until it is gone, and create it again',
        },
      ];
    if (state !== 'missing' || (isAppNamespace && createNamespace)) return [];
    const message = `the namespace "${name}" does not exist`;
    if (isAppNamespace) return [{ message, hint: 'pass --create-namespace, or add the Namespace to the app' }];
    const first = [...desired.values()].find(({ ref }) => ref.namespace === name);
    return first
      ? [problemAt(first, ['metadata', 'namespace'], message, 'create it, or add the Namespace to the app')]
      : [];
  };
  return new Map(
    [...namespaces].flatMap(([name, state]) => problemsWith(name, state).map((problem) => [name, problem] as const)),
  );
}

/**
 * In a namespace that does not exist, a dry run still finds unknown fields and wrong types before it fails for the
 * namespace. Those depend only on an object's outline, so one request serves all the objects that share one.
 */
function outlineChecker({ client, app }: DiffContext): (item: DesiredObject) => Promise<void> {
  const verdicts = new Map<string, Promise<ApiError | undefined>>();
  const ask = async (item: DesiredObject): Promise<ApiError | undefined> => {
    try {
      await new Writer(client).apply(item.resource, creationOf(item, app), {
        dryRun: true,
        metadataOnly: true,
        isFinal: (error) => error instanceof ApiError && error.unreachableWebhook !== undefined,
      });
      return undefined;
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      return error.isSchemaMismatch ? error : undefined;
    }
  };
  return async (item) => {
    const { metadata: _, ...content } = item.object;
    const outline = item.object.apiVersion + item.kind + outlineOf(content) + Object.keys(item.object.metadata).join();
    const rejection = (await getOrSet(verdicts, outline, () => ask(item))) && (await ask(item));
    if (rejection) throw rejectionOf(rejection, item);
  };
}

function checkAgainstCrd(item: DesiredObject, crd: DesiredObject): void {
  const unknown = unknownFields(item.object, crd.object, item.resource.version);
  const hint = `check its spelling against ${describeRef(crd.ref)}`;
  if (unknown.length > 0)
    throw new InvalidObjectError(
      unknown.map((path) => problemAt(item, path, `${formatPath(path)}: is not a field of ${item.ref.kind}`, hint)),
    );
}

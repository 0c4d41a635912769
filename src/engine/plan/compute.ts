// Planning from end to end: reads the cluster, and puts the other files of this folder together.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { inBackground } from '../../base/async.ts';
import { byText } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { DocumentLookup } from '../../objects/document-cache.ts';
import { kindKey, refOf } from '../../objects/identity.ts';
import type { StatusReader, ReadinessRule } from '../../objects/readiness/rules.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import type { App } from '../model/app.ts';
import { Autoscalers } from '../resource/server-side/autoscalers.ts';
import { LabelSearch, type LiveObject } from './label-search.ts';
import { isMarkedKeep, isApplySetMember } from '../guards/ownership.ts';
import { Protection, type Protectable } from '../guards/protection.ts';
import type { Inventory } from '../record/inventory.ts';
import { newDigestKey, readApplySetParent, type ApplySetParent } from '../record/parent.ts';
import { joinScopes, sameScope, scopeOf, type Scope } from '../model/scope.ts';
import type { DiffContext } from '../resource/server-side/diff.ts';
import { resolveObjects } from '../desired/resolve.ts';
import type { DesiredObject } from '../model/desired-object.ts';
import { Dependencies, namespaceKey } from '../desired/dependencies.ts';
import { presumptionOf, type Presumption } from './missing-jobs.ts';
import type { Guarding } from '../guards/types.ts';
import { departureWarnings, unlistedMembers, type UnlistedMembers } from './unlisted-members.ts';
import { readNamespaces, type NamespaceState } from './namespaces.ts';
import type { PreparedObjects } from '../desired/prepare.ts';
import { documentLookupFor } from '../desired/document-cache.ts';
import { planRemovals, replacementProblems, type RemovalMode } from './removals.ts';
import { addConfigDigests } from '../desired/config-digest.ts';
import { holdTo, type PlanFingerprint } from './saved-plan-filter.ts';
import { partitionBySelection, type ComponentSelection } from './selection.ts';
import type { Removal, Step } from '../model/steps.ts';
import { planSteps } from './steps.ts';

/** Everything that decides a plan, apart from the cluster. */
export interface PlanRequest {
  readonly app: App;
  /** Called while the cluster is still being read. It gives the same answer each time. */
  readonly input: (documentLookup: Promise<DocumentLookup | undefined>) => Promise<PreparedObjects>;
  readonly mode: RemovalMode;
  readonly consent: DiffContext['consent'];
  readonly allowDataLoss: boolean;
  readonly createNamespace: boolean;
  readonly verify: boolean;
  readonly sweep: boolean;
  readonly concurrency: number;
  readonly selection?: ComponentSelection | undefined;
  readonly reviewed?: PlanFingerprint | undefined;
  /** The keys of the only objects that may be pruned. */
  readonly prunesOnly?: ReadonlySet<string> | undefined;
  readonly readiness?: readonly ReadinessRule[] | undefined;
  readonly statusReader: StatusReader;
  /** For the history. */
  readonly description?: string | undefined;
  readonly protectable?: Protectable;
  /** Only an invalid object refuses the plan. One that the cluster will not take just now fails by itself. */
  readonly isTolerant?: boolean | undefined;
  readonly runsJobsOnce?: Presumption;
  /** Has the last word on each draft that has no problems, including one that is made again under the Lease. */
  readonly amend?: ((data: PlanData) => Promise<PlanData>) | undefined;
}

/** A plan, as the engine sees it. */
export interface PlanData {
  readonly request: PlanRequest;
  /** Applying it would certainly write nothing. */
  readonly isNoOp: boolean;
  readonly parent: ApplySetParent | undefined;
  readonly digestKey: Buffer;
  readonly steps: ReadonlyMap<string, Step>;
  readonly removals: readonly Removal[];
  /** The members of components that are not selected. */
  readonly unselected: ReadonlyMap<string, DesiredObject>;
  readonly dependencies: Dependencies;
  /** The app's namespace, unless the app declares it. */
  readonly appNamespace: NamespaceState | undefined;
  readonly unlisted: UnlistedMembers;
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
  readonly context: DiffContext;
  readonly guarding: Guarding;
}

export function removesApp({ mode }: PlanRequest): boolean {
  return mode === 'delete' || mode === 'orphan';
}

export async function computePlan(client: Client, request: PlanRequest): Promise<PlanData> {
  const { app, isTolerant = false } = request;
  const surveying = inBackground(readLive(client, app));
  const readingHome = inBackground(readNamespaces(client, [app.namespace]));
  const documentLookup = surveying.then(
    ({ parent, digestKey }) => documentLookupFor(digestKey, request.verify ? undefined : parent?.documents),
    // Bad input is reported even when the cluster is down.
    () => undefined,
  );
  const input = await request.input(documentLookup);
  const { discovery, parent, digestKey, search } = await surveying;

  const inventory: Inventory = parent?.inventory ?? new Map();
  const { desired, problems: unplaced } = resolveObjects(input.objects, {
    app,
    discovery,
    parent,
    digestKey,
    isTolerant,
  });
  const isComplete = input.problems.length + unplaced.length === 0;
  const warnings = [...input.warnings];
  const warn = (warning: Problem): number => warnings.push(warning);

  const declaredScope = joinScopes(scopeOf([...desired.values()].map(({ ref }) => ref)), {
    namespaces: [app.namespace],
  });
  const scope = joinScopes(parent?.scope, declaredScope, request.sweep ? { kinds: sweptKinds(discovery) } : undefined);
  const isUndeclared = (name: string): boolean => !desired.has(namespaceKey(name));
  const [elsewhere, atHome] = await Promise.all([
    readNamespaces(
      client,
      declaredScope.namespaces.filter((name) => name !== app.namespace && isUndeclared(name)),
    ),
    readingHome,
    search.cover(scope, request.sweep),
  ]);
  const namespaces = new Map([...elsewhere, ...(isUndeclared(app.namespace) ? atHome : [])]);
  const appNamespace = namespaces.get(app.namespace);
  // The app's own Namespace is written before its parent can be, so the parent cannot be relied on to list it.
  if (typeof appNamespace === 'object')
    search.found.set(namespaceKey(app.namespace), {
      key: namespaceKey(app.namespace),
      resource: NAMESPACES,
      object: appNamespace,
    });

  const searched = new Set(['', ...scope.namespaces]);
  const isUndeclaredMember = (key: string, { metadata }: KubeObject): boolean =>
    !desired.has(key) &&
    isApplySetMember(metadata, app, inventory.get(key)?.uid) &&
    (request.sweep || searched.has(metadata.namespace ?? ''));
  // An object that was refused is not in `declared`, and would be shown as pruned.
  const strays = isComplete
    ? [...search.found.values()].filter(({ key, object }) => isUndeclaredMember(key, object))
    : [];
  const { prunable, unselected } = await partitionBySelection(strays, request.selection, app, warn);
  await addConfigDigests(client, desired, unselected, digestKey);
  const dependencies = new Dependencies(desired, unselected, isComplete);
  for (const name of request.selection ? dependencies.absentComponents() : []) {
    if (!request.selection?.components.includes(name))
      warn({
        message: `the component ${name} has no objects in the cluster, so it is not waited for`,
        hint: 'apply it first',
      });
  }
  const declaredNamespaces = declaredScope.namespaces.map((name) => search.found.get(namespaceKey(name))?.object);
  const known = [...declaredNamespaces, ...elsewhere.values(), ...atHome.values()].flatMap((state) =>
    typeof state === 'object' ? state.metadata : [],
  );
  const protection = new Protection(client, request.protectable, known);
  const isLeaving = (autoscaler: KubeObject): boolean =>
    request.mode === 'prune' &&
    !isMarkedKeep(autoscaler.metadata) &&
    !protection.isProtectedItself(refOf(autoscaler), autoscaler.metadata) &&
    prunable.some(({ object }) => object.metadata.uid === autoscaler.metadata.uid);
  const autoscalers = new Autoscalers([...desired.values()], isLeaving);
  const writes = await planSteps(
    {
      client,
      app,
      discovery,
      inventory,
      autoscalers,
      protection,
      consent: request.consent,
      warn,
    },
    {
      desired,
      dependencies,
      found: search.found,
      namespaces: removesApp(request) ? new Map() : namespaces,
      createNamespace: request.createNamespace,
      verify: request.verify,
      isTolerant,
      presumes: presumptionOf(request.runsJobsOnce, parent),
    },
  );

  const undeclared = withoutAliases(prunable, writes.steps);
  const staying = unselected.size > 0 ? new Map([...desired, ...unselected]) : desired;
  const guarding = {
    client,
    app,
    discovery,
    desired: staying,
    found: search.found,
    allowDataLoss: request.allowDataLoss,
    protection,
  };
  const [{ removals, problems: refused }, unsafe, departures] = await Promise.all([
    planRemovals(guarding, undeclared, request.mode, request.prunesOnly),
    replacementProblems(guarding, [...writes.steps.values()]),
    isComplete ? departureWarnings(client, discovery, inventory, desired, search) : [],
  ]);
  const unlisted = unlistedMembers(parent, desired, search);
  warnings.push(...departures, ...unlisted.warnings);
  if (
    !parent &&
    !request.sweep &&
    [...search.found.values()].some(
      ({ resource, object }) => resource.kind !== 'Namespace' && isApplySetMember(object.metadata, app, undefined),
    )
  ) {
    warnings.push({
      message: 'the app has members, but its parent Secret is gone',
      hint: '--sweep finds members of kinds that are no longer declared',
    });
  }

  const isNoOp =
    isSettledBy(parent, writes.steps, declaredScope, app) &&
    removals.length === 0 &&
    equal(parent?.readiness, request.readiness ?? []);
  const problems = [
    ...input.problems,
    ...unplaced,
    ...dependencies.problems,
    ...writes.problems,
    // These are met again when the object's turn comes.
    ...(isTolerant ? [] : [...unsafe, ...refused]),
  ];
  const data = {
    request,
    unselected,
    isNoOp,
    parent,
    digestKey,
    steps: writes.steps,
    removals,
    dependencies,
    appNamespace,
    unlisted,
    problems,
    warnings,
    context: writes.context,
    guarding,
  };
  if (request.amend && problems.length === 0) return request.amend(data);
  return request.reviewed ? holdTo(request.reviewed, data) : data;
}

/** Starts listing what the parent records, which needs nothing from the source. */
async function readLive(
  client: Client,
  app: App,
): Promise<{ discovery: Discovery; parent: ApplySetParent | undefined; digestKey: Buffer; search: LabelSearch }> {
  const discovering = discover(client);
  const searching = inBackground(discovering.then((discovery) => new LabelSearch(client, discovery, app)));
  const startSearch = async (scope: Scope): Promise<void> => {
    void inBackground((await searching).cover(scope));
    await yieldToEventLoop();
  };
  const [discovery, search, parent] = await Promise.all([
    discovering,
    searching,
    readApplySetParent(client, app, startSearch),
  ]);
  return { discovery, parent, digestKey: parent?.key ?? newDigestKey(), search };
}

function isSettledBy(
  parent: ApplySetParent | undefined,
  steps: ReadonlyMap<string, Step>,
  scope: Scope,
  app: App,
): boolean {
  if (parent?.state !== 'succeeded' || !parent.key || parent.inventory?.size !== steps.size || steps.size === 0)
    return false;
  for (const { desired, entry } of steps.values())
    if (!entry || entry !== parent.inventory.get(desired.key)) return false;
  return sameScope(parent.scope, scope, app.namespace);
}

function sweptKinds(discovery: Discovery): string[] {
  return discovery
    .kinds()
    .flatMap((resource) =>
      resource.verbs.includes('list') && resource.verbs.includes('delete') ? kindKey(resource) : [],
    );
}

/** Some kinds are served in two groups, so one object can have two keys. */
function withoutAliases(undeclared: readonly LiveObject[], steps: ReadonlyMap<string, Step>): LiveObject[] {
  if (undeclared.length === 0) return [];
  const seen = new Set([...steps.values()].map(({ live }) => live?.metadata.uid));
  return undeclared
    .filter(({ object }) => seen.size < seen.add(object.metadata.uid).size)
    .sort(byText(({ key }) => key));
}

// Planning from end to end: reads the cluster, resolves the source against it, and decides about each object.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { inBackground } from '../../base/async.ts';
import { byText, sortedUnique } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import { AUTOSCALERS, NAMESPACES } from '../../kube/resource.ts';
import type { ChartRender } from '../../objects/chart-render.ts';
import { equal } from '../../objects/data/values.ts';
import { CRD, kindKey, kindKeyOf } from '../../objects/identity.ts';
import { IGNORE_ANNOTATION } from '../../objects/well-known.ts';
import { addConfigDigests } from '../desired/config-digest.ts';
import { Dependencies, namespaceKey } from '../desired/dependencies.ts';
import { documentLookupFor } from '../desired/document-cache.ts';
import { readMarks } from '../desired/marks.ts';
import { resolveObjects } from '../desired/resolve.ts';
import { applySetOwner, isPrunable } from '../guards/ownership.ts';
import type { App } from '../model/app.ts';
import { isSameEntry, type Inventory } from '../model/inventory.ts';
import { candidateOf, type LiveObject } from '../model/live-object.ts';
import type { Policy } from '../model/policy.ts';
import { joinScopes, sameScope, scopeOf, type Scope } from '../model/scope.ts';
import type { Step } from '../model/steps.ts';
import type { MemberFiles } from '../record/inventory.ts';
import { newDigestKey, readApplySetParent, type ApplySetParent } from '../record/parent.ts';
import { isEmptyIndex } from '../record/release-index.ts';
import { ResourceManager } from '../resource/manager.ts';
import { Autoscalers } from '../resource/server-side/autoscalers.ts';
import type { ComputeRequest, LoadedObjects } from './compute-request.ts';
import { LabelSearch } from './label-search.ts';
import { isTerminating, readNamespaces } from './namespaces.ts';
import type { PlanData } from './plan-data.ts';
import { isSettledIn, NO_RELEASE_PLAN } from './release-plan.ts';
import { planRemovals, replacementProblems } from './removals.ts';
import { partitionBySelection, type ComponentSelection } from './selection.ts';
import {
  emptiedFileProblems,
  emptiedInputProblems,
  memberFiles,
  recordedInputs,
  replacedInputProblems,
  withHookFiles,
} from './source-files.ts';
import { planSteps, readRedeclared } from './steps.ts';
import {
  departureWarnings,
  lostParentWarnings,
  stillServed,
  unlistedMembers,
  unlistedWarning,
} from './unlisted-members.ts';

export async function computePlan(client: Client, request: ComputeRequest): Promise<PlanData> {
  const { app, operation, policy, selection, readiness, description, restoredRenders } = request;
  const reading = inBackground(readLive(client, app));
  const readingAppNamespace = inBackground(readNamespaces(client, [app.namespace]));
  const source = await request.load({
    parent: inBackground(reading.then(({ parent }) => parent)),
    documentLookup: reading.then(
      ({ parent, digestKey }) =>
        documentLookupFor(digestKey, policy.detect === 'metadata' ? parent?.documents : undefined),
      // Bad input is reported even when the cluster is down.
      () => undefined,
    ),
  });
  const { discovery, parent, digestKey, search } = await reading;
  search.mayBeStale = !parent && (request.listsNewAppFromCache ?? false);
  const inventory: Inventory = parent?.inventory ?? new Map();
  const marked = readMarks(source.objects);
  const warnings = [...source.warnings, ...marked.warnings];
  const warn = (warning: Problem): number => warnings.push(warning);

  const otherDefinitions = marked.hooks.filter(({ object }) => kindKeyOf(object) === CRD);
  const toleratesMissingKinds = policy.onRejection === 'fail-object';
  const context = { app, discovery, parent, digestKey, toleratesMissingKinds, otherDefinitions };
  const { desired, problems: unresolved } = resolveObjects(marked.members, context);
  const releaseSource = { desired, hooks: marked.hooks, renders: rendersOf(source.objects, app) };
  const releasePlanner = needsReleasePlanner(request, releaseSource, parent)
    ? new (await import('./release-planner.ts')).ReleasePlanner(client, request, context, releaseSource)
    : undefined;
  const hooks = releasePlanner?.hooks.map((hook) => hook.desired) ?? [];
  const hookKeys = new Set(hooks.map(({ key }) => key));
  const isComplete = source.problems.length + unresolved.length + (releasePlanner?.problems.length ?? 0) === 0;

  const refs = [...desired.values()].map(({ ref }) => ref);
  const desiredScope = joinScopes(scopeOf(refs), { namespaces: [app.namespace] });
  const swept = policy.sweep ? discovery.deletableKinds().map(kindKey) : [];
  const scope = joinScopes(parent?.scope, desiredScope, { kinds: swept });
  const isUndeclared = (name: string): boolean => !desired.has(namespaceKey(name));
  // A revision does not say which of its namespaces were components', so a rollback may create any.
  const creatable = joinScopes(desiredScope, scopeOf(hooks.map(({ ref }) => ref))).namespaces.filter(
    (name) => name !== app.namespace && (restoredRenders !== undefined || request.namespaces?.includes(name)),
  );
  const used = sortedUnique(desiredScope.namespaces, creatable);
  const others = used.filter((name) => name !== app.namespace && isUndeclared(name));
  const searching = Promise.all([
    readNamespaces(client, others),
    readingAppNamespace,
    isComplete ? releasePlanner?.findTakeovers() : [],
    search.cover(scope, policy.sweep),
  ]);
  const readings = readRedeclared(client, desired.values(), inventory);
  const [otherNamespaces, ownNamespace, inherited = []] = await searching;
  await search.explainUnserved(parent?.scope.kinds ?? []);
  const namespaces = new Map([...otherNamespaces, ...(isUndeclared(app.namespace) ? ownNamespace : [])]);
  const appNamespace = namespaces.get(app.namespace);
  const isNew = (name: string): boolean =>
    policy.createNamespace && otherNamespaces.get(name) === 'missing' && !hookKeys.has(namespaceKey(name));
  const newNamespaces = creatable.filter(isNew);
  const { found } = search;
  // The app's own Namespace is written before its parent can be, so the parent cannot be relied on to list it.
  const ownKey = namespaceKey(app.namespace);
  if (typeof appNamespace === 'object') found.set(ownKey, { key: ownKey, resource: NAMESPACES, object: appNamespace });

  const searched = new Set(['', ...scope.namespaces]);
  const isUndeclaredMember = ({ key, object: { metadata } }: LiveObject): boolean =>
    !desired.has(key) &&
    !hookKeys.has(key) &&
    isPrunable(metadata, app, inventory.get(key)?.uid) &&
    (policy.sweep || searched.has(metadata.namespace ?? ''));
  // An object with a problem is missing from `desired`, and would be shown as pruned.
  const undeclared = isComplete ? [...found.values()].filter(isUndeclaredMember) : [];
  const { prunable: dropped, unselected } = await partitionBySelection(undeclared, selection, app, warn);
  const files = memberFiles(desired, source.emptyFiles, parent?.files);
  // Without a selection, a member that is not in the cluster or cannot be listed is dropped as well.
  const recorded = isComplete && !selection && source.emptyFiles.length > 0 ? [...inventory.keys()] : [];
  const leaving = [...dropped.map(({ key }) => key), ...recorded.filter((key) => !desired.has(key))];
  const read = withHookFiles(source, hooks);
  const inputs = recordedInputs(read, parent?.inputs, selection !== undefined);
  const emptied = [
    ...emptiedFileProblems(leaving, desired, source.emptyFiles, parent),
    ...emptiedInputProblems(read, parent?.inputs),
  ];
  if (emptied.length === 0 && !selection && dropped.some(({ key }) => !inventory.get(key)?.retired))
    emptied.push(...replacedInputProblems(source.inputs, parent?.inputs));
  const prunable =
    emptied.length > 0
      ? []
      : [...stillServed(dropped, desired, search), ...inherited.filter(({ key }) => !unselected.has(key))];
  await addConfigDigests(client, desired, unselected, digestKey);
  const dependencies = new Dependencies(desired, unselected, isComplete, hooks);
  if (selection) warnings.push(...absentComponentWarnings(dependencies, selection));

  const manager = new ResourceManager(client, {
    policy,
    owner: applySetOwner(app),
    staying: unselected.size > 0 ? new Map([...desired, ...unselected]) : desired,
    known: found,
    discovery,
    namespaces: [
      ...desiredScope.namespaces.map((name) => found.get(namespaceKey(name))?.object),
      ...otherNamespaces.values(),
      ...ownNamespace.values(),
    ].flatMap((state) => (typeof state === 'object' ? state.metadata : [])),
  });
  const {
    steps,
    problems: rejected,
    obstacles,
  } = await planSteps(manager, {
    app,
    policy,
    parent,
    discovery,
    digestKey,
    desired,
    dependencies,
    search,
    readings,
    namespaces: operation === 'delete' ? new Map() : namespaces,
    creatable,
    autoscalers: new Autoscalers(desired.values(), await prunedAutoscalers(manager, policy, prunable)),
    pruned: policy.prune === 'delete' ? prunable : [],
    restoredRenders,
    earlyHooks: releasePlanner?.findChanges(found).map((hook) => hook.desired) ?? [],
    warn,
  });
  const isStaying = (key: string): boolean => desired.has(key) || unselected.has(key);
  const [prunes, unsafeReplacements, departures, misspellings, releases = NO_RELEASE_PLAN] = await Promise.all([
    planRemovals(manager, withoutAliases(prunable, steps), { ...request, discovery, obstacles, isStaying }),
    replacementProblems(manager, steps.values()),
    isComplete ? departureWarnings(client, discovery, inventory, desired, search) : [],
    ignoreWarnings(client, [...steps.values()]),
    releasePlanner?.finish(manager, steps, prunable, isTerminating(appNamespace)),
  ]);
  const removals = [...prunes, ...(releasePlanner?.takeovers.flatMap(({ records }) => records) ?? [])];
  const unlisted = unlistedMembers(parent, desired, search);
  warnings.push(...departures, ...misspellings, ...(releasePlanner?.warnings ?? []), ...unlisted.map(unlistedWarning));
  if (!parent && !policy.sweep) warnings.push(...lostParentWarnings(found.values(), app));

  return {
    app,
    operation,
    policy,
    components: selection?.components,
    readiness,
    description,
    restoredRenders,
    discovery,
    parent,
    digestKey,
    appNamespace,
    newNamespaces,
    steps,
    removals,
    unselected,
    // Nobody who may not read CRDs could otherwise delete an app after one of its kinds has been removed.
    unlisted: operation === 'delete' ? unlisted.filter(({ mayBeGone }) => !mayBeGone) : unlisted,
    files,
    inputs,
    dependencies,
    releases,
    isNoOp:
      removals.length === 0 &&
      isSettledIn(parent, releases) &&
      isRecordedIn(parent, steps, files, desiredScope, app) &&
      equal([parent?.readiness, parent?.inputs], [readiness, inputs]),
    problems: [
      ...source.problems,
      ...unresolved,
      ...emptied,
      ...dependencies.problems,
      ...rejected,
      ...(releasePlanner?.problems ?? []),
      // With `fail-object`, the run meets these again when the object's turn comes.
      ...(policy.onRejection === 'fail-plan' ? unsafeReplacements : []),
    ],
    warnings,
  };
}

/** A render that was made for another app says nothing about this one's release. */
function rendersOf(objects: LoadedObjects['objects'], app: App): ChartRender[] {
  const renders = new Set(objects.map((item) => ('object' in item ? item.origin?.render : item.render)));
  return [...renders].filter((render): render is ChartRender => render?.app === app.id);
}

function needsReleasePlanner(
  { policy, restoredRenders = {} }: ComputeRequest,
  { hooks, renders }: { hooks: readonly unknown[]; renders: readonly unknown[] },
  parent: ApplySetParent | undefined,
): boolean {
  const isRecorded = parent !== undefined && !isEmptyIndex(parent.releases);
  return (
    hooks.length + renders.length + Object.keys(restoredRenders).length > 0 || isRecorded || policy.adopt === 'always'
  );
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
  const reading = readApplySetParent(client, app, startSearch);
  const [discovery, search, parent] = await Promise.all([discovering, searching, reading]);
  return { discovery, parent, digestKey: parent?.key ?? newDigestKey(), search };
}

/** Whether the parent already records exactly these objects, each of them unchanged. */
function isRecordedIn(
  parent: ApplySetParent | undefined,
  steps: ReadonlyMap<string, Step>,
  files: MemberFiles,
  scope: Scope,
  app: App,
): boolean {
  if (parent?.state !== 'succeeded' || !parent.key || parent.inventory?.size !== steps.size || steps.size === 0)
    return false;
  for (const [key, { entry }] of steps)
    if (!entry || !isSameEntry(entry, parent.inventory.get(key)) || files.get(key) !== parent.files.get(key))
      return false;
  return sameScope(parent.scope, scope, app.namespace);
}

/** Some kinds are served in two groups, so one object can have two keys. */
function withoutAliases(undeclared: readonly LiveObject[], steps: ReadonlyMap<string, Step>): LiveObject[] {
  if (undeclared.length === 0) return [];
  const seen = new Set([...steps.values()].map(({ live }) => live?.metadata.uid));
  return undeclared
    .filter(({ object }) => seen.size < seen.add(object.metadata.uid).size)
    .sort(byText(({ key }) => key));
}

function absentComponentWarnings(dependencies: Dependencies, { components }: ComponentSelection): Problem[] {
  return dependencies
    .absentComponents()
    .filter((name) => !components.includes(name))
    .map((name) => ({
      code: 'ComponentMissing',
      message: `the component ${name} has no objects in the cluster, so it is not waited for`,
      hint: 'apply it first',
    }));
}

/** The UIDs of the autoscalers that this plan prunes, whose workloads get their declared replicas back. */
async function prunedAutoscalers(
  manager: ResourceManager,
  policy: Policy,
  prunable: readonly LiveObject[],
): Promise<Set<string | undefined>> {
  const autoscalers = prunable
    .filter(({ resource }) => policy.prune === 'delete' && kindKey(resource) === kindKey(AUTOSCALERS))
    .map(({ resource, object }) => candidateOf(resource, object));
  const kept = await manager.whyKeep(autoscalers);
  return new Set(autoscalers.filter(({ key }) => !kept.has(key)).map(({ metadata }) => metadata.uid));
}

/** Only objects that change are checked, since the others may not have been parsed. */
async function ignoreWarnings(client: Client, steps: readonly Step[]): Promise<Problem[]> {
  const changed = steps.flatMap(({ action, desired }) =>
    action !== 'unchanged' && desired.object.metadata.annotations?.[IGNORE_ANNOTATION] ? desired : [],
  );
  if (changed.length === 0) return [];
  const all = steps.map(({ desired }) => desired);
  return (await import('./ignore-paths.ts')).misspeltIgnoreWarnings(client, changed, all);
}

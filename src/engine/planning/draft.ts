// Planning from end to end: reads the cluster, and puts the other files of this folder together.

import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { inBackground } from '../../base/async.ts';
import { byText } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import type { Recognise } from '../../objects/fragments.ts';
import { kindKey, refOf } from '../../objects/identity.ts';
import type { Judge, ReadinessRule } from '../../objects/readiness/rules.ts';
import type { KubeObject } from '../../objects/types.ts';
import { equal } from '../../objects/data/values.ts';
import type { App } from '../app.ts';
import { Autoscalers } from '../rules/autoscalers.ts';
import { LabelSearch, type Found } from '../label-search.ts';
import { isMarkedKeep, isMember } from '../rules/ownership.ts';
import { Protection, type Protectable } from '../rules/protection.ts';
import type { Inventory } from '../record/inventory.ts';
import { newDigestKey, readParent, type Parent } from '../record/parent.ts';
import { joinScopes, sameScope, scopeOf, type Scope } from '../record/scope.ts';
import type { Checking } from './check.ts';
import { declare } from './declare.ts';
import type { Declared } from './declared.ts';
import { Dependencies, namespaceKey } from './dependencies.ts';
import { presumptionOf, type Presumption } from './finished.ts';
import type { Guarding } from './keep.ts';
import { departureWarnings, unseenMembers, type Unseen } from './missing-members.ts';
import { readNamespaces, type NamespaceState } from './namespaces.ts';
import type { Input } from './prepare.ts';
import { recogniser } from './recall.ts';
import { planRemovals, replacementProblems, type RemovalMode } from './removals.ts';
import { addConfigDigests } from './restarts.ts';
import { holdTo, type Reviewed } from './reviewed.ts';
import { setAside, type Selection } from './selection.ts';
import type { Removal, Step } from './steps.ts';
import { planWrites } from './writes.ts';

/** Everything that decides a plan, apart from the cluster. */
export interface Intent {
  readonly app: App;
  /** Called while the cluster is still being read. It gives the same answer each time. */
  readonly input: (recognise: Promise<Recognise | undefined>) => Promise<Input>;
  readonly mode: RemovalMode;
  readonly consent: Checking['consent'];
  readonly allowDataLoss: boolean;
  readonly createNamespace: boolean;
  readonly verify: boolean;
  readonly sweep: boolean;
  readonly concurrency: number;
  readonly selection?: Selection | undefined;
  readonly reviewed?: Reviewed | undefined;
  /** The keys of the only objects that may be pruned. */
  readonly prunesOnly?: ReadonlySet<string> | undefined;
  readonly readiness?: readonly ReadinessRule[] | undefined;
  readonly judge: Judge;
  /** For the history. */
  readonly description?: string | undefined;
  readonly protectable?: Protectable;
  /** Only an invalid object refuses the plan. One that the cluster will not take just now fails by itself. */
  readonly isTolerant?: boolean | undefined;
  readonly runsJobsOnce?: Presumption;
  /** Has the last word on each draft that has no problems, including one that is made again under the Lease. */
  readonly amend?: ((draft: Draft) => Promise<Draft>) | undefined;
}

/** A plan, as the engine sees it. */
export interface Draft {
  readonly intent: Intent;
  /** Applying it would certainly write nothing. */
  readonly isSettled: boolean;
  readonly parent: Parent | undefined;
  readonly digestKey: Buffer;
  readonly steps: ReadonlyMap<string, Step>;
  readonly removals: readonly Removal[];
  /** The members of components that are not selected. */
  readonly others: ReadonlyMap<string, Declared>;
  readonly dependencies: Dependencies;
  /** The app's namespace, unless the app declares it. */
  readonly home: NamespaceState | undefined;
  readonly unseen: Unseen;
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
  readonly checking: Checking;
  readonly guarding: Guarding;
}

export function endsApp({ mode }: Intent): boolean {
  return mode === 'delete' || mode === 'orphan';
}

export async function draftPlan(client: Client, intent: Intent): Promise<Draft> {
  const { app, isTolerant = false } = intent;
  const surveying = inBackground(survey(client, app));
  const readingHome = inBackground(readNamespaces(client, [app.namespace]));
  const recognise = surveying.then(
    ({ parent, digestKey }) => recogniser(digestKey, intent.verify ? undefined : parent?.fragments),
    // Bad input is reported even when the cluster is down.
    () => undefined,
  );
  const input = await intent.input(recognise);
  const { discovery, parent, digestKey, search } = await surveying;

  const inventory: Inventory = parent?.inventory ?? new Map();
  const { declared, problems: unplaced } = declare(input.objects, { app, discovery, parent, digestKey, isTolerant });
  const isComplete = input.problems.length + unplaced.length === 0;
  const warnings = [...input.warnings];
  const warn = (warning: Problem): number => warnings.push(warning);

  const declaredScope = joinScopes(scopeOf([...declared.values()].map(({ ref }) => ref)), {
    namespaces: [app.namespace],
  });
  const scope = joinScopes(parent?.scope, declaredScope, intent.sweep ? { kinds: sweptKinds(discovery) } : undefined);
  const isUndeclared = (name: string): boolean => !declared.has(namespaceKey(name));
  const [elsewhere, atHome] = await Promise.all([
    readNamespaces(
      client,
      declaredScope.namespaces.filter((name) => name !== app.namespace && isUndeclared(name)),
    ),
    readingHome,
    search.cover(scope, intent.sweep),
  ]);
  const namespaces = new Map([...elsewhere, ...(isUndeclared(app.namespace) ? atHome : [])]);
  const home = namespaces.get(app.namespace);
  // The app's own Namespace is written before its parent can be, so the parent cannot be relied on to list it.
  if (typeof home === 'object')
    search.found.set(namespaceKey(app.namespace), {
      key: namespaceKey(app.namespace),
      resource: NAMESPACES,
      object: home,
    });

  const searched = new Set(['', ...scope.namespaces]);
  const isUndeclaredMember = (key: string, { metadata }: KubeObject): boolean =>
    !declared.has(key) &&
    isMember(metadata, app, inventory.get(key)?.uid) &&
    (intent.sweep || searched.has(metadata.namespace ?? ''));
  // An object that was refused is not in `declared`, and would be shown as pruned.
  const strays = isComplete
    ? [...search.found.values()].filter(({ key, object }) => isUndeclaredMember(key, object))
    : [];
  const { prunable, others } = await setAside(strays, intent.selection, app, warn);
  await addConfigDigests(client, declared, others, digestKey);
  const dependencies = new Dependencies(declared, others, isComplete);
  for (const name of intent.selection ? dependencies.absentComponents() : []) {
    if (!intent.selection?.components.includes(name))
      warn({
        message: `the component ${name} has no objects in the cluster, so it is not waited for`,
        hint: 'apply it first',
      });
  }
  const declaredNamespaces = declaredScope.namespaces.map((name) => search.found.get(namespaceKey(name))?.object);
  const known = [...declaredNamespaces, ...elsewhere.values(), ...atHome.values()].flatMap((state) =>
    typeof state === 'object' ? state.metadata : [],
  );
  const protection = new Protection(client, intent.protectable, known);
  const isLeaving = (autoscaler: KubeObject): boolean =>
    intent.mode === 'prune' &&
    !isMarkedKeep(autoscaler.metadata) &&
    !protection.isProtectedItself(refOf(autoscaler), autoscaler.metadata) &&
    prunable.some(({ object }) => object.metadata.uid === autoscaler.metadata.uid);
  const autoscalers = new Autoscalers([...declared.values()], isLeaving);
  const writes = await planWrites(
    {
      client,
      app,
      discovery,
      inventory,
      autoscalers,
      protection,
      consent: intent.consent,
      warn,
    },
    {
      declared,
      dependencies,
      found: search.found,
      namespaces: endsApp(intent) ? new Map() : namespaces,
      createNamespace: intent.createNamespace,
      verify: intent.verify,
      isTolerant,
      presumes: presumptionOf(intent.runsJobsOnce, parent),
    },
  );

  const undeclared = withoutAliases(prunable, writes.steps);
  const staying = others.size > 0 ? new Map([...declared, ...others]) : declared;
  const guarding = {
    client,
    app,
    discovery,
    declared: staying,
    found: search.found,
    allowDataLoss: intent.allowDataLoss,
    protection,
  };
  const [{ removals, problems: refused }, unsafe, departures] = await Promise.all([
    planRemovals(guarding, undeclared, intent.mode, intent.prunesOnly),
    replacementProblems(guarding, [...writes.steps.values()]),
    isComplete ? departureWarnings(client, discovery, inventory, declared, search) : [],
  ]);
  const unseen = unseenMembers(parent, declared, search);
  warnings.push(...departures, ...unseen.warnings);
  if (
    !parent &&
    !intent.sweep &&
    [...search.found.values()].some(
      ({ resource, object }) => resource.kind !== 'Namespace' && isMember(object.metadata, app, undefined),
    )
  ) {
    warnings.push({
      message: 'the app has members, but its parent Secret is gone',
      hint: '--sweep finds members of kinds that are no longer declared',
    });
  }

  const isSettled =
    isSettledBy(parent, writes.steps, declaredScope, app) &&
    removals.length === 0 &&
    equal(parent?.readiness, intent.readiness ?? []);
  const problems = [
    ...input.problems,
    ...unplaced,
    ...dependencies.problems,
    ...writes.problems,
    // These are met again when the object's turn comes.
    ...(isTolerant ? [] : [...unsafe, ...refused]),
  ];
  const draft = {
    intent,
    others,
    isSettled,
    parent,
    digestKey,
    steps: writes.steps,
    removals,
    dependencies,
    home,
    unseen,
    problems,
    warnings,
    checking: writes.checking,
    guarding,
  };
  if (intent.amend && problems.length === 0) return intent.amend(draft);
  return intent.reviewed ? holdTo(intent.reviewed, draft) : draft;
}

/** Starts listing what the parent records, which needs nothing from the source. */
async function survey(
  client: Client,
  app: App,
): Promise<{ discovery: Discovery; parent: Parent | undefined; digestKey: Buffer; search: LabelSearch }> {
  const discovering = discover(client);
  const searching = inBackground(discovering.then((discovery) => new LabelSearch(client, discovery, app)));
  const startSearch = async (scope: Scope): Promise<void> => {
    void inBackground((await searching).cover(scope));
    await yieldToEventLoop();
  };
  const [discovery, search, parent] = await Promise.all([discovering, searching, readParent(client, app, startSearch)]);
  return { discovery, parent, digestKey: parent?.key ?? newDigestKey(), search };
}

function isSettledBy(parent: Parent | undefined, steps: ReadonlyMap<string, Step>, scope: Scope, app: App): boolean {
  if (parent?.state !== 'succeeded' || !parent.key || parent.inventory?.size !== steps.size || steps.size === 0)
    return false;
  for (const { declared, entry } of steps.values())
    if (!entry || entry !== parent.inventory.get(declared.key)) return false;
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
function withoutAliases(undeclared: readonly Found[], steps: ReadonlyMap<string, Step>): Found[] {
  if (undeclared.length === 0) return [];
  const seen = new Set([...steps.values()].map(({ live }) => live?.metadata.uid));
  return undeclared
    .filter(({ object }) => seen.size < seen.add(object.metadata.uid).size)
    .sort(byText(({ key }) => key));
}

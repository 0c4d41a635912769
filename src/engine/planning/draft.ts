// Planning from end to end: reads the cluster, and puts the other files of this folder together.

import { inBackground } from '../../base/async.ts';
import { byText, plural } from '../../base/collections.ts';
import type { Problem } from '../../base/errors.ts';
import type { Client } from '../../kube/client.ts';
import { discover, type Discovery } from '../../kube/discovery.ts';
import { NAMESPACES } from '../../kube/resource.ts';
import { kindKey, parseRefKey, refKey, refOf } from '../../objects/identity.ts';
import { PART_OF_LABEL } from '../../objects/marks.ts';
import type { KubeObject } from '../../objects/types.ts';
import type { App } from '../app.ts';
import { Autoscalers } from '../autoscalers.ts';
import { LabelSearch, type Found } from '../members.ts';
import { isMarkedKeep, isMember } from '../ownership.ts';
import type { Entry, Inventory } from '../record/inventory.ts';
import { newDigestKey, readParent, type Parent } from '../record/parent.ts';
import { joinScopes, scopeOf, type Scope } from '../record/scope.ts';
import type { Checking } from './check.ts';
import { declare, type Declared } from './declare.ts';
import { Dependencies, namespaceKey } from './dependencies.ts';
import type { Guarding } from './guards.ts';
import { readNamespaces, type NamespaceState } from './namespaces.ts';
import type { Input } from './prepare.ts';
import { planRemovals, replacementProblems, type RemovalMode } from './removals.ts';
import type { Removal, Step } from './steps.ts';
import { planWrites } from './writes.ts';

/** Everything that decides a plan, apart from the cluster. */
export interface Intent {
  readonly app: App;
  /** A promise, so that the cluster is read while the files are still being parsed. */
  readonly input: Promise<Input>;
  readonly mode: RemovalMode;
  readonly consent: Checking['consent'];
  readonly allowDataLoss: boolean;
  readonly createNamespace: boolean;
  readonly verify: boolean;
  readonly sweep: boolean;
  readonly concurrency: number;
}

/** A plan, as the engine sees it. */
export interface Draft {
  readonly intent: Intent;
  readonly parent: Parent | undefined;
  readonly digestKey: Buffer;
  readonly steps: ReadonlyMap<string, Step>;
  readonly removals: readonly Removal[];
  readonly dependencies: Dependencies;
  /** The app's namespace, unless the app declares it. */
  readonly home: NamespaceState | undefined;
  /** Where members may be that could not be listed, and what the inventory says of them. */
  readonly unseen: { readonly scope: Scope; readonly entries: Inventory };
  readonly problems: readonly Problem[];
  readonly warnings: readonly Problem[];
  readonly checking: Checking;
  readonly guarding: Guarding;
}

export function endsApp({ mode }: Intent): boolean {
  return mode === 'delete' || mode === 'orphan';
}

export async function draftPlan(client: Client, intent: Intent): Promise<Draft> {
  const { app } = intent;
  const surveying = inBackground(survey(client, app));
  // Bad input is reported even when the cluster is down.
  const input = await intent.input;
  const { discovery, parent, search } = await surveying;

  const digestKey = parent?.key ?? newDigestKey();
  const inventory: Inventory = parent?.inventory ?? new Map();
  const { declared, problems: unplaced } = declare(input.objects, discovery, app, digestKey);
  const isComplete = input.problems.length + unplaced.length === 0;
  const dependencies = new Dependencies(declared, isComplete);
  const warnings = [...input.warnings];

  const declaredScope = joinScopes(scopeOf([...declared.values()].map(({ ref }) => ref)), {
    namespaces: [app.namespace],
  });
  const scope = joinScopes(parent?.scope, declaredScope, intent.sweep ? { kinds: sweptKinds(discovery) } : undefined);
  const [namespaces] = await Promise.all([
    readNamespaces(
      client,
      declaredScope.namespaces.filter((name) => !declared.has(namespaceKey(name))),
    ),
    search.cover(scope, intent.sweep),
  ]);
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
  const autoscalers = new Autoscalers(
    [...declared.values()].map(({ object }) => object),
    (scaler) =>
      intent.mode === 'prune' && isUndeclaredMember(refKey(refOf(scaler)), scaler) && !isMarkedKeep(scaler.metadata),
  );
  const writes = await planWrites(
    {
      client,
      app,
      discovery,
      inventory,
      autoscalers,
      consent: intent.consent,
      warn: (warning) => warnings.push(warning),
    },
    {
      declared,
      dependencies,
      found: search.found,
      namespaces: endsApp(intent) ? new Map() : namespaces,
      createNamespace: intent.createNamespace,
      verify: intent.verify,
    },
  );

  // An object that was refused is not in `declared`, and would be shown as pruned.
  const undeclared = isComplete
    ? withoutAliases(
        [...search.found.values()].filter(({ key, object }) => isUndeclaredMember(key, object)),
        writes.steps,
      )
    : [];
  const guarding = { client, app, discovery, declared, allowDataLoss: intent.allowDataLoss };
  const [{ removals, problems: refused }, unsafe, unlabelled] = await Promise.all([
    planRemovals(guarding, undeclared, intent.mode),
    replacementProblems(guarding, [...writes.steps.values()]),
    isComplete ? unlabelledWarnings(client, discovery, inventory, declared, search) : [],
  ]);
  const unseen = unseenMembers(parent, declared, search);
  warnings.push(...unlabelled, ...unseen.warnings);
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

  const problems = [
    ...input.problems,
    ...unplaced,
    ...dependencies.problems,
    ...writes.problems,
    ...unsafe,
    ...refused,
  ];
  return {
    intent,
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
}

/** Starts listing what the parent records, which needs nothing from the source. */
async function survey(
  client: Client,
  app: App,
): Promise<{ discovery: Discovery; parent: Parent | undefined; search: LabelSearch }> {
  const [discovery, parent] = await Promise.all([discover(client), readParent(client, app)]);
  const search = new LabelSearch(client, discovery, app);
  if (parent) void inBackground(search.cover(parent.scope));
  return { discovery, parent, search };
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

function unseenMembers(
  parent: Parent | undefined,
  declared: ReadonlyMap<string, Declared>,
  search: LabelSearch,
): Draft['unseen'] & { warnings: Problem[] } {
  const entries = new Map<string, Entry>();
  const warnings: Problem[] = [];
  const gaps = search.gaps.filter((gap) => {
    if (!parent?.scope.kinds.includes(gap.kind)) return false;
    const hidden = [...(parent.inventory ?? [])].filter(
      ([key]) => !declared.has(key) && key.startsWith(gap.namespace ? `${gap.kind}/${gap.namespace}/` : `${gap.kind}/`),
    );
    // A complete inventory can vouch that there is nothing to find.
    if (hidden.length === 0 && parent.inventory && parent.state === 'succeeded') return false;
    for (const [key, entry] of hidden) entries.set(key, entry);
    const what = hidden.length > 0 ? plural(hidden.length, 'object') : 'any objects';
    warnings.push({
      message: `${gap.kind} cannot be listed, so ${what} of that kind must wait for a later run: ${gap.reason}`,
    });
    return true;
  });
  const namespaces = gaps.flatMap(({ namespace }) => (namespace ? [namespace] : (parent?.scope.namespaces ?? [])));
  return { scope: joinScopes({ kinds: gaps.map(({ kind }) => kind), namespaces }), entries, warnings };
}

/** Taking the label off is how a person takes an object out of an app, so it is left alone, but not in silence. */
async function unlabelledWarnings(
  client: Client,
  discovery: Discovery,
  inventory: Inventory,
  declared: ReadonlyMap<string, Declared>,
  search: LabelSearch,
): Promise<Problem[]> {
  const lost = [...inventory].filter(([key]) => !declared.has(key) && !search.found.has(key));
  const warnings = lost.map(async ([key, { uid }]) => {
    const ref = parseRefKey(key);
    const [resource] = search.gapAt(kindKey(ref), ref.namespace) ? [] : discovery.versionsOf(kindKey(ref));
    const live = resource && (await client.get(resource, ref, { metadataOnly: true }));
    const isUnlabelled = live?.metadata.uid === uid && !live.metadata.labels?.[PART_OF_LABEL];
    return isUnlabelled ? [{ object: ref, message: "no longer has the app's label, so it is left alone" }] : [];
  });
  return (await Promise.all(warnings)).flat();
}

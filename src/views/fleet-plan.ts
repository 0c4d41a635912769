// A fleet's plan, in which a change that many clusters share is shown once.

import { hash } from 'node:crypto';
import { latestOf, type AppPlan, type TargetPlan } from '../app/index.ts';
import { describeDuration } from '../base/clock.ts';
import { getOrSet, groupBy, listSome, plural } from '../base/collections.ts';
import { countActions, Plan, releaseIn, type Change } from '../engine/index.ts';
import { stringifyJson } from '../objects/data/json.ts';
import { refKey } from '../objects/identity.ts';
import { describeHooks, withHookLines } from './hooks.ts';
import type { Layout } from './layout.ts';
import { changeLines, describeCounts, type DeletionVerb } from './plan.ts';
import type { Line } from './text.ts';

const NAMES_SHOWN = 8;
/** A Pod template's digest of its configuration is keyed, so it differs even between clusters that are alike. */
const CONFIG_DIGEST = /config-digest(\\"\]","type":"\w+"(,"(before|after)":"\w+")+|":"\w+")/g;

export async function fleetPlanLines(plan: AppPlan, verb: DeletionVerb, layout: Layout): Promise<Line[]> {
  const { targets, refused } = plan;
  if (refused) return [];
  const changes = await fleetChangeLines(targets, verb, layout);
  const lines = [...changes, ...(changes.length > 0 ? waveLines(plan) : []), summaryLine(plan, verb)];
  const restored = latestOf(targets.map(({ restores }) => restores?.revision));
  if (!restored) return lines;
  const isUndo = targets.some(({ restores }) => restores?.metadata.undoes);
  return [[['bold', isUndo ? 'Rolling back.' : `This is a rollback to release ${releaseIn(restored).id}.`]], ...lines];
}

/** Each cluster's changes, by a signature that is equal for the same change in another cluster. */
function signedChanges(targets: readonly TargetPlan[]): Map<string, Map<string, Change>> {
  const hasOneNamespace = new Set(targets.map(({ app }) => app.namespace)).size === 1;
  const sign = ({ app, plan }: TargetPlan, change: Change): [string, Change] => {
    const isInAppNamespace = !hasOneNamespace && change.object.namespace === app.namespace;
    const shown = isInAppNamespace ? { ...change, object: { ...change.object, namespace: '' } } : change;
    // A change lists neither the content of a new object nor a Secret's values.
    const isOpaque = change.action === 'create' || change.fields.some(({ hidden }) => hidden);
    const object = isOpaque ? Plan.dataOf(plan).steps.get(refKey(change.object))?.desired.object : undefined;
    const text = stringifyJson([shown, object && { ...object, metadata: { ...object.metadata, namespace: '' } }]);
    return [hash('sha256', text.replace(CONFIG_DIGEST, ''), 'base64'), shown];
  };
  const changesOf = ({ plan }: TargetPlan): Change[] => plan.changes.filter(({ action }) => action !== 'unchanged');
  return new Map(targets.map((one) => [one.target.name, new Map(changesOf(one).map((change) => sign(one, change)))]));
}

export async function fleetChangeLines(
  targets: readonly TargetPlan[],
  verb: DeletionVerb,
  layout: Layout,
): Promise<Line[]> {
  const shared = new Map<string, { change: Change; clusters: string[] }>();
  for (const [cluster, changes] of signedChanges(targets))
    for (const [signature, change] of changes)
      getOrSet(shared, signature, () => ({ change, clusters: [] })).clusters.push(cluster);
  const sections = [...groupBy(shared.values(), ({ clusters }) => clusters.join()).values()]
    .map((same) => ({ clusters: same[0]?.clusters ?? [], changes: same.map(({ change }) => change) }))
    .sort((a, b) => b.clusters.length - a.clusters.length);
  const lines: Line[] = [];
  for (const { clusters, changes } of sections) {
    lines.push([['bold', `In ${describeClusters(clusters, targets)}:`]]);
    for (const line of await changeLines(changes, verb, layout)) lines.push(line);
  }
  const withHooks = targets.filter(({ plan }) => plan.hooks.length > 0);
  for (const same of groupBy(withHooks, ({ plan }) => stringifyJson(plan.hooks)).values()) {
    const clusters = describeClusters(
      same.map(({ target }) => target.name),
      targets,
    );
    lines.push([['bold', `Hooks in ${clusters}:`]], ...withHookLines(same[0]?.plan.hooks ?? [], []));
  }
  const removed = targets.flatMap(({ target, removesApp, plan }) => (removesApp && plan.hasChanges ? target.name : []));
  if (removed.length > 0 && verb === 'prune')
    lines.push([['red', `The app is removed from ${removed.join(', ')}, once the others are ready.`]]);
  return lines;
}

function describeClusters(some: readonly string[], all: readonly TargetPlan[]): string {
  const others = all.map(({ target }) => target.name).filter((name) => !some.includes(name));
  if (others.length === 0 && some.length > 1)
    return some.length === 2 ? 'both clusters' : `all ${some.length} clusters`;
  const isMost = some.length > NAMES_SHOWN && others.length < some.length;
  return isMost ? `${some.length} clusters, all but ${others.join(', ')}` : some.join(', ');
}

function waveLines({ targets, waves }: AppPlan): Line[] {
  const staying = targets.flatMap(({ target, removesApp }) => (removesApp ? [] : target.name));
  const described = waves.flatMap(({ clusters: all, soak, maxParallel }) => {
    const clusters = all.filter((name) => staying.includes(name));
    const terms = [
      maxParallel < clusters.length && `${maxParallel} at a time`,
      soak > 0 && `soak ${describeDuration(soak)}`,
    ].filter(Boolean);
    return clusters.length > 0 ? listSome(clusters, 4) + (terms.length > 0 ? ` (${terms.join(', ')})` : '') : [];
  });
  return described.length > 1 ? [[['dim', `Waves: ${described.join(' → ')}`]]] : [];
}

function summaryLine({ targets, unreachable }: AppPlan, verb: DeletionVerb): Line {
  const actions = targets.flatMap(({ plan }) => plan.changes.map(({ action }) => action));
  const hooks = describeHooks(
    targets.flatMap(({ plan }) => plan.hooks),
    'to run',
  );
  const counts = [describeCounts(countActions(actions), verb, 'future') || [], hooks].flat().join(', ');
  const clusters = plural(targets.length, 'cluster');
  const down = unreachable.length > 0 ? `; ${unreachable.length} unreachable` : '';
  return targets.some(({ plan }) => plan.hasChanges)
    ? [['bold', 'Plan'], ` for ${clusters}${targets.length > 1 ? ` (${likeness(targets)})` : ''}: ${counts}${down}.`]
    : [['bold', 'No changes'], ` in ${clusters}${counts && `: ${counts}`}${down}.`];
}

function likeness(targets: readonly TargetPlan[]): string {
  const alike = groupBy(signedChanges(targets).values(), (changes) => [...changes.keys()].sort().join());
  const same = Math.max(...[...alike.values()].map(({ length }) => length));
  const differing = targets.length - same;
  if (same === 1) return 'all differ';
  return differing === 0 ? 'all the same' : `${same} the same, ${differing} differ${differing === 1 ? 's' : ''}`;
}

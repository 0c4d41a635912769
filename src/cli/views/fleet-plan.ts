// A fleet's plan, in which a change that many clusters share is shown once.

import { hash } from 'node:crypto';
import type { TargetPlan } from '../../app/app-plan.ts';
import type { Wave } from '../../app/spec.ts';
import { describeDuration } from '../../base/clock.ts';
import { getOrSet, groupBy, listSome, plural } from '../../base/collections.ts';
import { countActions, isWrite, type Change } from '../../engine/model/changes.ts';
import { Plan } from '../../engine/plan/plan.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import { refKey } from '../../objects/identity.ts';
import type { Line } from '../terminal/stream.ts';
import { changeLines, describeCounts } from './plan.ts';
import type { DeletionVerb } from './types.ts';

const NAMES_SHOWN = 8;
/** A Pod template's digest of its configuration is keyed, so it differs even between clusters that are alike. */
const CONFIG_DIGEST = /config-digest(\\"\]","type":"\w+"(,"(before|after)":"\w+")+|":"\w+")/g;

/** Each cluster's changes, by a signature that is equal for the same change in another cluster. */
function signedChanges(targets: readonly TargetPlan[]): Map<TargetPlan, Map<string, Change>> {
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
  return new Map(
    targets.map((one) => [
      one,
      new Map(one.plan.changes.filter(({ action }) => action !== 'unchanged').map((change) => sign(one, change))),
    ]),
  );
}

export async function fleetChangeLines(
  targets: readonly TargetPlan[],
  waves: readonly Wave[],
  verb: DeletionVerb,
): Promise<Line[]> {
  const shared = new Map<string, { change: Change; clusters: string[] }>();
  for (const [{ target }, changes] of signedChanges(targets)) {
    for (const [signature, change] of changes)
      getOrSet(shared, signature, () => ({ change, clusters: [] })).clusters.push(target.name);
  }
  const sections = [...groupBy(shared.values(), ({ clusters }) => clusters.join()).values()].sort(
    (a, b) => (b[0]?.clusters.length ?? 0) - (a[0]?.clusters.length ?? 0),
  );
  const lines: Line[] = [];
  for (const section of sections) {
    const clusters = section[0]?.clusters ?? [];
    const others = targets.map(({ target }) => target.name).filter((name) => !clusters.includes(name));
    const isMost = clusters.length > NAMES_SHOWN && others.length < clusters.length;
    const where =
      others.length === 0 && clusters.length > 1
        ? clusters.length === 2
          ? 'both clusters'
          : `all ${clusters.length} clusters`
        : isMost
          ? `${clusters.length} clusters, all but ${others.join(', ')}`
          : clusters.join(', ');
    lines.push(
      [['bold', `In ${where}:`]],
      ...(await changeLines(
        section.map(({ change }) => change),
        verb,
      )),
    );
  }
  const removed = targets
    .filter(({ removesApp, plan }) => removesApp && plan.hasChanges && verb === 'prune')
    .map(({ target }) => target.name);
  if (removed.length > 0)
    lines.push([['red', `The app is removed from ${removed.join(', ')}, once the others are ready.`]]);
  return lines.length > 0 ? [...lines, ...waveLines(targets, waves)] : [];
}

function waveLines(targets: readonly TargetPlan[], waves: readonly Wave[]): Line[] {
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

export function fleetSummaryLine(targets: readonly TargetPlan[], unreachable: number, verb: DeletionVerb): Line {
  const counts = describeCounts(
    countActions(targets.flatMap(({ plan }) => plan.changes.map(({ action }) => action))),
    verb,
    'future',
  );
  const down = unreachable > 0 ? `; ${unreachable} unreachable` : '';
  if (!targets.some(({ plan }) => plan.changes.some(({ action }) => isWrite(action))))
    return [['bold', 'No changes'], ` in ${plural(targets.length, 'cluster')}${counts && `: ${counts}`}${down}.`];
  const alike = groupBy(signedChanges(targets).values(), (changes) => [...changes.keys()].sort().join());
  const same = Math.max(...[...alike.values()].map(({ length }) => length));
  const differing = targets.length - same;
  const likeness =
    targets.length === 1
      ? ''
      : same === 1
        ? ' (all differ)'
        : differing === 0
          ? ' (all the same)'
          : ` (${same} the same, ${differing} differ${differing === 1 ? 's' : ''})`;
  return [['bold', 'Plan'], ` for ${plural(targets.length, 'cluster')}${likeness}: ${counts}${down}.`];
}

// A change that many clusters share is shown once.

import { hash } from 'node:crypto';
import { describeDuration } from '../../base/clock.ts';
import { getOrSet, groupBy, listSome, plural } from '../../base/collections.ts';
import { countActions, isWrite, type Change } from '../../engine/model/changes.ts';
import { Plan } from '../../engine/plan/plan.ts';
import type { Planned } from '../../app/plan.ts';
import type { Wave } from '../../app/rollout/waves.ts';
import { refKey } from '../../objects/identity.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { Line } from '../terminal/stream.ts';
import { describeCounts, planLines, type DeletionVerb } from './plan.ts';

const NAMES_SHOWN = 8;
/** It is keyed, and so differs between clusters whose configuration is the same. */
const CONFIG_DIGEST = /config-digest(\\"\]","type":"\w+"(,"(before|after)":"\w+")+|":"\w+")/g;

/** Each cluster's changes, under a text that is the same for the same change in another cluster. */
function signedChanges(planned: readonly Planned[]): Map<Planned, Map<string, Change>> {
  const hasOneHome = new Set(planned.map(({ contact }) => contact.app.namespace)).size === 1;
  const sign = ({ contact, plan }: Planned, change: Change): [string, Change] => {
    const isAtHome = !hasOneHome && change.object.namespace === contact.app.namespace;
    const shown = isAtHome ? { ...change, object: { ...change.object, namespace: '' } } : change;
    // What is created, and a Secret's values, are not in the change itself.
    const isOpaque = change.action === 'create' || change.fields.some(({ hidden }) => hidden);
    const object = isOpaque ? Plan.dataOf(plan).steps.get(refKey(change.object))?.desired.object : undefined;
    const text = stringifyJson([shown, object && { ...object, metadata: { ...object.metadata, namespace: '' } }]);
    return [hash('sha256', text.replace(CONFIG_DIGEST, ''), 'base64'), shown];
  };
  return new Map(
    planned.map((one) => [
      one,
      new Map(one.plan.changes.filter(({ action }) => action !== 'unchanged').map((change) => sign(one, change))),
    ]),
  );
}

export async function fleetPlanLines(
  planned: readonly Planned[],
  waves: readonly Wave[],
  deletionVerb: DeletionVerb,
): Promise<Line[]> {
  const shared = new Map<string, { change: Change; clusters: string[] }>();
  for (const [{ contact }, changes] of signedChanges(planned)) {
    for (const [signature, change] of changes)
      getOrSet(shared, signature, () => ({ change, clusters: [] })).clusters.push(contact.target.name);
  }
  const sections = [...groupBy(shared.values(), ({ clusters }) => clusters.join()).values()].sort(
    (a, b) => (b[0]?.clusters.length ?? 0) - (a[0]?.clusters.length ?? 0),
  );
  const lines: Line[] = [];
  for (const section of sections) {
    const clusters = section[0]?.clusters ?? [];
    const others = planned.map(({ contact }) => contact.target.name).filter((name) => !clusters.includes(name));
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
      ...(await planLines(
        section.map(({ change }) => change),
        deletionVerb,
      )),
    );
  }
  const removed = planned
    .filter(({ removesApp, plan }) => removesApp && plan.hasChanges && deletionVerb === 'prune')
    .map(({ contact }) => contact.target.name);
  if (removed.length > 0)
    lines.push([['red', `The app is removed from ${removed.join(', ')}, once the others are ready.`]]);
  return lines.length > 0 ? [...lines, ...waveLines(planned, waves)] : [];
}

function waveLines(planned: readonly Planned[], waves: readonly Wave[]): Line[] {
  const staying = planned.flatMap(({ contact, removesApp }) => (removesApp ? [] : contact.target.name));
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

export function fleetPlanSummary(planned: readonly Planned[], unreachable: number, deletionVerb: DeletionVerb): Line {
  const counts = describeCounts(
    countActions(planned.flatMap(({ plan }) => plan.changes.map(({ action }) => action))),
    deletionVerb,
    'future',
  );
  const down = unreachable > 0 ? `; ${unreachable} unreachable` : '';
  if (!planned.some(({ plan }) => plan.changes.some(({ action }) => isWrite(action))))
    return [['bold', 'No changes'], ` in ${plural(planned.length, 'cluster')}${counts && `: ${counts}`}${down}.`];
  const alike = groupBy(signedChanges(planned).values(), (changes) => [...changes.keys()].sort().join());
  const same = Math.max(...[...alike.values()].map(({ length }) => length));
  const differing = planned.length - same;
  const likeness =
    planned.length === 1
      ? ''
      : same === 1
        ? ' (all differ)'
        : differing === 0
          ? ' (all the same)'
          : ` (${same} the same, ${differing} differ${differing === 1 ? 's' : ''})`;
  return [['bold', 'Plan'], ` for ${plural(planned.length, 'cluster')}${likeness}: ${counts}${down}.`];
}

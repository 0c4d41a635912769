import type { ClusterStatus } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import {
  describeDeath,
  describeWait,
  wasRolledBackByHand,
  wasSourceRolledBack,
  type AppStatus,
  type AppSummary,
  type ObjectStatus,
} from '../../engine/index.ts';
import { headings, table, type Line, type Span, type Style } from '../terminal/stream.ts';
import { problemLines } from './problems.ts';

const STATE_STYLES: Record<ObjectStatus['state'], Style> = {
  ready: 'green',
  progressing: 'yellow',
  terminating: 'yellow',
  unknown: 'yellow',
  failed: 'red',
  missing: 'red',
};
const LAST_RUNS = { succeeded: '', failed: ' The last run failed.', running: ' A run is under way, or was killed.' };

export function statusLines({ objects = [], lastRun = 'running', revision, rolledBack, sync }: ClusterStatus): Line[] {
  const desired = objects.filter(({ kept }) => !kept);
  const resting = desired.filter(({ suspended }) => suspended).length;
  const ready = desired.filter(({ state }) => state === 'ready').length - resting;
  const drifted = objects.filter((member) => member.drift && !member.protected).length;
  const protectedCount = objects.filter((member) => member.protected).length;
  const agreement = sync?.differsFromSource ? 'but not as the source declares' : 'no drift';
  const summary = `${ready} of ${plural(desired.length, 'object')} ready, ${resting > 0 ? `${resting} suspended, ` : ''}${drifted > 0 ? `${drifted} drifted` : agreement}${protectedCount > 0 ? `, ${protectedCount} protected` : ''}.`;
  const lines = table(branches(objects, ''));
  lines.push([
    ['bold', summary],
    ['yellow', LAST_RUNS[lastRun]],
  ]);
  if (revision) {
    const { number, description, release } = revision;
    lines.push([`Revision ${number}${description ? `: ${description}` : ''}.`, ['dim', ` Release ${release}.`]]);
  }
  if (rolledBack) {
    const { number, description } = rolledBack;
    const undone = `Revision ${number}${description ? ` (${description})` : ''}`;
    lines.push([['yellow', `${undone} was rolled back automatically, so the cluster differs from what it declared.`]]);
  }
  return sync ? [...lines, ...syncLines(sync)] : lines;
}

function syncLines(sync: NonNullable<AppStatus['sync']>): Line[] {
  const { state, source, commit, refused, waiting, heldPrune, problems, paused, dead, unconfirmed, owner } = sync;
  const runner = owner ? `, by the App ${owner.namespace}/${owner.name}` : '';
  const lines: Line[] = [
    [`Sync (${dead ? 'dead' : state}) from ${source}${commit ? `, at commit ${commit}` : ''}${runner}.`],
  ];
  if (dead) lines.push([['red', `The sync is not running: ${describeDeath(dead)}.`]]);
  if (unconfirmed)
    lines.push([['yellow', `This is the sync's last published status, which cannot be confirmed: ${unconfirmed}.`]]);
  if (paused) lines.push(noticeLine(`Paused since ${paused}`, '`trueup resume` ends the pause'));
  if (sync.differsFromSource) lines.push([['yellow', describeDifference(sync)]]);
  if (state === 'stopped') return lines;
  const held = heldPrune && `A prune of ${plural(heldPrune.count, 'object')} is held back`;
  if (held) lines.push(noticeLine(held, '`trueup allow-prune` lets it go ahead'));
  const subject = refused?.commit ? `Commit ${refused.commit}` : 'The source';
  if (waiting) lines.push([['yellow', `The newest source is not applied: ${describeWait(waiting)}.`]]);
  const rollback = wasRolledBackByHand(sync)
    ? 'was rolled back by hand, which holds until the source changes'
    : 'was applied, failed, and was rolled back';
  const verdict = wasSourceRolledBack(sync) ? rollback : 'is refused, and has changed nothing';
  if (refused) lines.push([['red', `${subject} ${verdict}.`]]);
  const errors = [...(refused?.problems ?? []), ...problems].filter(({ code }) => code !== 'RollbackHolds');
  return [...lines, ...errors.flatMap((problem) => problemLines(problem, 'error'))];
}

function describeDifference({ state, sourceCommit, pending }: NonNullable<AppStatus['sync']>): string {
  const source = `the source${sourceCommit ? ` (commit ${sourceCommit})` : ''}${state === 'stopped' ? ', as the sync last read it' : ''}`;
  const objects =
    pending && state !== 'stopped'
      ? ` in ${plural(pending.count, 'object')}: ${pending.objects.slice(0, 3).map(describeRef).join(', ')}${pending.count > 3 ? ', …' : ''}`
      : '';
  return `The cluster differs from ${source}${objects}.`;
}

const noticeLine = (notice: string, wayOut: string): Line => [
  ['yellow', notice],
  ['dim', `; ${wayOut}.`],
];

function branches(nodes: readonly ObjectStatus[], indent: string): Span[][] {
  return nodes.flatMap(({ object, state, message, suspended, drift, kept, protected: protection, children }, index) => {
    const isLast = index === nodes.length - 1;
    const name = indent ? `${object.kind} ${object.name}` : describeRef(object);
    const details = [
      message,
      drift && `drifted: ${drift}`,
      kept && 'no longer declared',
      protection && `protected: ${protection}`,
    ];
    const row: Span[] = [
      `${indent}${isLast ? '└─' : '├─'} ${name}`,
      suspended ? ['yellow', 'suspended'] : [STATE_STYLES[state], state],
      [drift ? 'magenta' : 'dim', details.filter(Boolean).join('; ')],
    ];
    return [row, ...branches(children, `${indent}${isLast ? '   ' : '│  '}`)];
  });
}

const LIST_STYLES: Partial<Record<AppSummary['health' | 'sync'], Style>> = {
  healthy: 'green',
  running: 'green',
  none: 'dim',
  degraded: 'red',
  refused: 'red',
  'rolled-back': 'red',
  failing: 'red',
  dead: 'red',
};

export function appTable(apps: readonly AppSummary[]): Line[] {
  if (apps.length === 0) return [['No apps.']];
  const heading = headings('NAMESPACE', 'APP', 'OBJECTS', 'LAST RUN', 'UPDATED', 'HEALTH', 'SYNC', 'COMMIT', 'AGE');
  const rows = apps.map((app): Span[] => [
    app.namespace,
    app.name,
    String(app.objects),
    app.lastRun,
    app.updated ?? '-',
    ...[app.health, app.sync].map((state): Span => [LIST_STYLES[state] ?? 'yellow', state]),
    app.commit?.slice(0, 8) ?? '-',
    describeAge(Number.parseInt(app.age, 10)),
  ]);
  const reasons = apps.flatMap(({ namespace, name, healthReason, syncReason }) =>
    [healthReason, syncReason].flatMap((reason): Line[] =>
      reason ? [[`${namespace}/${name}: `, ['dim', reason.replace(/\s+/g, ' ')]]] : [],
    ),
  );
  return [...table([heading, ...rows]), ...(reasons.length > 0 ? [[], ...reasons] : [])];
}

/** In the largest unit of which there are at least two. */
function describeAge(seconds: number): string {
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['m', 60],
  ] as const;
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

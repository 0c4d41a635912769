import type { ClusterStatus } from '../../app/index.ts';
import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import type { AppStatus, AppSummary, ObjectStatus } from '../../engine/index.ts';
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

export function statusLines({ objects = [], lastRun = 'running', revision, sync }: ClusterStatus): Line[] {
  const desired = objects.filter(({ kept }) => !kept);
  const ready = desired.filter(({ state }) => state === 'ready').length;
  const drifted = objects.filter((member) => member.drift && !member.protected).length;
  const protectedCount = objects.filter((member) => member.protected).length;
  const summary = `${ready} of ${plural(desired.length, 'object')} ready, ${drifted > 0 ? `${drifted} drifted` : 'no drift'}${protectedCount > 0 ? `, ${protectedCount} protected` : ''}.`;
  const lines = table(branches(objects, ''));
  lines.push([
    ['bold', summary],
    ['yellow', LAST_RUNS[lastRun]],
  ]);
  if (revision) {
    const { number, description, release } = revision;
    lines.push([`Revision ${number}${description ? `: ${description}` : ''}.`, ['dim', ` Release ${release}.`]]);
  }
  return sync ? [...lines, ...syncLines(sync)] : lines;
}

function syncLines(sync: NonNullable<AppStatus['sync']>): Line[] {
  const { state, source, commit, refused, heldPrune, problems, paused } = sync;
  const lines: Line[] = [[`Sync (${state}) from ${source}${commit ? `, at commit ${commit}` : ''}.`]];
  if (paused) lines.push(noticeLine(`Paused since ${paused}`, '`trueup resume` ends that'));
  if (state === 'stopped') return lines;
  const held = heldPrune && `A prune of ${plural(heldPrune.count, 'object')} is held back`;
  if (held) lines.push(noticeLine(held, '`trueup allow-prune` lets it go ahead'));
  const subject = refused?.commit ? `Commit ${refused.commit}` : 'The source';
  if (refused) lines.push([['red', `${subject} is refused, and has changed nothing.`]]);
  const errors = [...(refused?.problems ?? []), ...problems];
  return [...lines, ...errors.flatMap((problem) => problemLines(problem, 'error'))];
}

const noticeLine = (notice: string, wayOut: string): Line => [
  ['yellow', notice],
  ['dim', `; ${wayOut}.`],
];

function branches(nodes: readonly ObjectStatus[], indent: string): Span[][] {
  return nodes.flatMap(({ object, state, message, drift, kept, protected: protection, children }, index) => {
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
      [STATE_STYLES[state], state],
      [drift ? 'magenta' : 'dim', details.filter(Boolean).join('; ')],
    ];
    return [row, ...branches(children, `${indent}${isLast ? '   ' : '│  '}`)];
  });
}

export function appTable(apps: readonly AppSummary[]): Line[] {
  if (apps.length === 0) return [['No apps.']];
  const heading = headings('NAMESPACE', 'APP', 'OBJECTS', 'LAST RUN', 'UPDATED');
  const rows = apps.map((app) => [app.namespace, app.name, String(app.objects), app.lastRun, app.updated ?? '']);
  return table([heading, ...rows]);
}

import type { ClusterStatus } from '../../app/status.ts';
import { plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import type { AppSummary } from '../../engine/list.ts';
import type { AppStatus, ObjectStatus } from '../../engine/status.ts';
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
  return [
    ...table(branches(objects, '')),
    [
      ['bold', summary],
      ['yellow', LAST_RUNS[lastRun]],
    ],
    ...(revision
      ? [
          [
            `Revision ${revision.number}${revision.description ? `: ${revision.description}` : ''}.`,
            ['dim', ` Release ${revision.release}.`],
          ] satisfies Line,
        ]
      : []),
    ...(sync ? syncLines(sync) : []),
  ];
}

function syncLines({
  state,
  source,
  commit,
  refused,
  heldPrune,
  problems,
  paused,
}: NonNullable<AppStatus['sync']>): Line[] {
  const lines: Line[] = [[`Sync (${state}) from ${source}${commit ? `, at commit ${commit}` : ''}.`]];
  if (paused)
    lines.push([
      ['yellow', `Paused since ${paused}`],
      ['dim', '; `trueup resume` ends that.'],
    ]);
  if (state === 'stopped') return lines;
  if (heldPrune)
    lines.push([
      ['yellow', `A prune of ${plural(heldPrune.count, 'object')} is held back`],
      ['dim', '; `trueup allow-prune` lets it go ahead.'],
    ]);
  if (refused)
    lines.push([
      ['red', `${refused.commit ? `Commit ${refused.commit}` : 'The source'} is refused, and has changed nothing.`],
    ]);
  return [
    ...lines,
    ...[...(refused?.problems ?? []), ...problems].flatMap((problem) => problemLines(problem, 'error')),
  ];
}

function branches(nodes: readonly ObjectStatus[], indent: string): Span[][] {
  return nodes.flatMap(({ object, state, message, drift, kept, protected: protection, children }, index) => {
    const isLast = index === nodes.length - 1;
    const name = indent ? `${object.kind} ${object.name}` : describeRef(object);
    const details = [
      message,
      drift && `drifted: ${drift}`,
      kept && 'no longer declared',
      protection && `protected: ${protection}`,
    ]
      .filter(Boolean)
      .join('; ');
    const row: Span[] = [
      `${indent}${isLast ? '└─' : '├─'} ${name}`,
      [STATE_STYLES[state], state],
      [drift ? 'magenta' : 'dim', details],
    ];
    return [row, ...branches(children, `${indent}${isLast ? '   ' : '│  '}`)];
  });
}

export function appTable(apps: readonly AppSummary[]): Line[] {
  if (apps.length === 0) return [['No apps.']];
  const heading = headings('NAMESPACE', 'APP', 'OBJECTS', 'LAST RUN', 'UPDATED');
  return table([
    heading,
    ...apps.map(({ namespace, name, objects, lastRun, updated = '' }) => [
      namespace,
      name,
      String(objects),
      lastRun,
      updated,
    ]),
  ]);
}

// A fleet's status: a table with a row for each object and a column for each cluster, and a table of the clusters.

import type { ClusterStatus, ClusterStatusState } from '../../app/index.ts';
import { getOrSet, plural } from '../../base/collections.ts';
import { describeRef } from '../../base/errors.ts';
import { wasSourceRolledBack, type ObjectStatus } from '../../engine/index.ts';
import { headings, table, tally, type Line, type Span, type Style } from '../terminal/stream.ts';

type Cell = ClusterStatusState | 'missing' | 'kept' | '-';

const LOOKS: Record<Cell, [Style, sign: string]> = {
  ready: ['green', '✓'],
  written: ['yellow', 'w'],
  drifted: ['magenta', 'd'],
  failed: ['red', 'F'],
  missing: ['red', 'm'],
  unreachable: ['red', '?'],
  behind: ['yellow', 'b'],
  absent: ['yellow', '-'],
  kept: ['dim', 'k'],
  '-': ['dim', '-'],
};
/** With more clusters than these, a cell is one sign. With more objects, those that are ready everywhere are left out. */
const [MOST_WORDS, MOST_ROWS] = [6, 40];
const MOST_DETAILS = 20;

function cellOf({ state, drift, kept, protected: protection }: ObjectStatus): Cell {
  if (kept) return 'kept';
  if (state === 'missing') return state;
  return drift && !protection ? 'drifted' : state === 'ready' || state === 'failed' ? state : 'written';
}

export function fleetStatusLines(statuses: readonly ClusterStatus[]): Line[] {
  const isWide = statuses.length > MOST_WORDS;
  const rows = new Map<string, Map<string, ObjectStatus>>();
  for (const { cluster, namespace, objects = [] } of statuses) {
    for (const member of objects) {
      const object = member.object.namespace === namespace ? { ...member.object, namespace: '' } : member.object;
      getOrSet(rows, describeRef(object), () => new Map()).set(cluster, member);
    }
  }
  const isFine = (members: Map<string, ObjectStatus>): boolean =>
    [...members.values()].every((member) => cellOf(member) === 'ready');
  const shown = [...rows].filter(([, members]) => rows.size <= MOST_ROWS || !isFine(members));
  const matrix = shown.map(([name, members]): Span[] => [
    name,
    ...statuses.map(({ cluster, state }): Span => {
      const member = members.get(cluster);
      const cell = member ? cellOf(member) : state === 'unreachable' ? state : '-';
      return [LOOKS[cell][0], isWide ? LOOKS[cell][1] : cell];
    }),
  ]);
  const heading = headings('OBJECT', ...statuses.map(({ cluster }, index) => (isWide ? String(index + 1) : cluster)));
  const legend = Object.entries(LOOKS).flatMap(([cell, [, sign]]) =>
    matrix.some((row) => row.some((span) => typeof span !== 'string' && span[1] === sign)) && sign !== '-'
      ? `${sign} ${cell}`
      : [],
  );
  const details = statuses.flatMap(({ cluster, objects = [] }) =>
    objects
      .filter((member) => !['ready', 'kept'].includes(cellOf(member)))
      .map(({ object, drift, message }) => `${cluster}: ${describeRef(object)}: ${drift ?? message}`),
  );
  const notes = [
    shown.length < rows.size && `${plural(rows.size - shown.length, 'object')} ready wherever they are`,
    isWide && legend.join('  '),
    ...details.slice(0, MOST_DETAILS),
  ];
  return [
    ...(matrix.length > 0 ? table([heading, ...matrix]) : []),
    ...notes.flatMap((note): Line[] => (note ? [[['dim', note]]] : [])),
    [],
    ...clusterTable(statuses, isWide),
    [['bold', `Of ${plural(statuses.length, 'cluster')}, ${tally(statuses, ({ state }) => state)}.`]],
  ];
}

function clusterTable(statuses: readonly ClusterStatus[], isNumbered: boolean): Line[] {
  const heading = headings('CLUSTER', 'STATE', 'READY', 'DRIFTED', 'REVISION', 'RELEASE', '');
  const rows = statuses.map(
    ({ cluster, state, objects, revision, release, reason, sync, lastRun, rolledBack }, index): Span[] => {
      const desired = objects?.filter(({ kept }) => !kept);
      const count = (isCounted: (member: ObjectStatus) => boolean): string =>
        desired ? String(desired.filter(isCounted).length) : '';
      const notes = [
        reason,
        lastRun === 'failed' && 'the last run failed',
        revision?.description,
        rolledBack && `revision ${rolledBack.number} was rolled back automatically`,
        sync && `sync ${sync.dead ? 'dead' : sync.state}${sync.unconfirmed ? ' (unconfirmed)' : ''}`,
        sync?.refused && !wasSourceRolledBack(sync) && 'its source is refused',
        sync?.differsFromSource && 'it differs from the source',
        sync?.heldPrune && 'a prune is held back',
      ];
      return [
        isNumbered ? `${index + 1} ${cluster}` : cluster,
        [LOOKS[state][0], state],
        desired ? `${count((member) => member.state === 'ready')}/${desired.length}` : '',
        count((member) => Boolean(member.drift) && !member.protected),
        String(revision?.number ?? ''),
        release ?? '',
        ['dim', notes.filter(Boolean).join('; ')],
      ];
    },
  );
  return table([heading, ...rows]);
}

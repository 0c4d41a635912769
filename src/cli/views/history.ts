import type { Revision } from '../../engine/index.ts';
import { headings, table, type Line, type Span } from '../terminal/stream.ts';
import { describeCounts } from './plan.ts';

export function historyLines(revisions: readonly Revision[]): Line[] {
  const heading = headings('REVISION', 'RELEASE', 'TIME', 'STATE', 'OBJECTS', 'CHANGES');
  const rows = revisions.map((revision): Span[] => {
    const { number, release, time, objects, changed, description, rolledBack } = revision;
    const notes = [description, rolledBack && 'rolled back'].filter(Boolean).join('; ');
    const changes = [describeCounts(changed, 'prune', 'past'), notes && `(${notes})`].filter(Boolean).join(' ');
    return [String(number), release, time, stateOf(revision), String(objects), changes];
  });
  return rows.length > 0 ? table([heading, ...rows]) : [['No revisions.']];
}

function stateOf({ state, ready }: Revision): Span {
  if (state === 'succeeded') return ready === false ? ['yellow', 'not ready'] : ['green', state];
  return [state === 'failed' ? 'red' : 'yellow', state];
}

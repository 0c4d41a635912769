// Decides how much of each object's change a diff shows.

import { listSome } from '../base/collections.ts';
import type { Change, FieldChange } from '../engine/index.ts';
import { fieldLines } from './fields.ts';
import type { Layout } from './layout.ts';
import type { Line } from './text.ts';

/** A diff is folded until its fields take no more lines than this, but a short change is never folded. */
const [LONG_DIFF, SHORT_CHANGE] = [80, 8];
const PATHS_LISTED = 3;
const STEP = /\["(?:[^"\\]|\\.)*"\]|\[[^\]]*\]|\.?[^.[]+/g;

/** The lines that go under each change. */
export async function fieldBlocks(changes: readonly Change[], layout: Layout): Promise<Map<Change, Line[]>> {
  const { detail, afterFolded } = layout;
  const blocks = new Map<Change, Line[]>();
  for (const change of detail === 'summary' ? [] : changes)
    if (change.fields.length > 0) blocks.set(change, await fieldLines(change.fields, layout));
  if (detail !== 'folded') return blocks;

  let total = [...blocks.values()].reduce((sum, { length }) => sum + length, 0);
  const longestFirst = [...blocks].sort(([a, x], [b, y]) => y.length - x.length || b.fields.length - a.fields.length);
  for (const [change, { length }] of longestFirst) {
    if (total <= LONG_DIFF || length <= SHORT_CHANGE) break;
    blocks.set(change, [[['dim', `    … folded: ${describeFields(change.fields)}${afterFolded}`]]]);
    total -= length - 1;
  }
  return blocks;
}

/** A few paths, or else their number and where they are, such as "212 fields in spec.versions[name=v1].schema". */
export function describeFields(fields: readonly FieldChange[]): string {
  const paths = fields.map(({ path }) => path);
  if (paths.length <= PATHS_LISTED) return paths.join(', ');
  const steps = paths.map((path): string[] => path.match(STEP) ?? []);
  const [first = []] = steps;
  const parting = first.findIndex((step, depth) => steps.some((other) => other[depth] !== step));
  const shared = parting < 0 ? first : first.slice(0, parting);
  const places = shared.length > 0 ? [shared.join('')] : [...new Set(steps.map(([top = '']) => top))];
  return `${paths.length} fields in ${listSome(places, PATHS_LISTED)}`;
}

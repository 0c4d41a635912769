import type { FieldChange } from '../../engine/index.ts';
import { stringifyJson } from '../../objects/data/json.ts';
import type { Line, Span } from '../terminal/stream.ts';

const MOST_FIELDS = 40;
const MOST_TEXT_LINES = 40;
const LONGEST_VALUE = 160;
const SIGNS = {
  add: ['green', '+ '],
  remove: ['red', '- '],
  change: ['yellow', '~ '],
  reorder: ['yellow', '~ '],
} as const;

export async function fieldLines(fields: readonly FieldChange[]): Promise<Line[]> {
  const lines: Line[] = [];
  for (const field of fields.slice(0, MOST_FIELDS)) {
    const { path, type, before, after, takenFrom } = field;
    const head: Span[] = ['    ', SIGNS[type], path, ': '];
    const owner: Span = ['dim', takenFrom ? ` (set by ${takenFrom.join(', ')})` : ''];
    if (typeof before === 'string' && typeof after === 'string' && `${before}${after}`.includes('\n')) {
      lines.push([...head.slice(0, -1), ':', owner], ...(await textLines(before, after)));
    } else {
      lines.push([...head, ...valueSpans(field), owner]);
    }
  }
  if (fields.length > MOST_FIELDS)
    lines.push([['dim', `    … and ${fields.length - MOST_FIELDS} more fields; -o json has them all`]]);
  return lines;
}

function valueSpans({ type, before, after, hidden }: FieldChange): Span[] {
  if (hidden) return [['dim', '(hidden)']];
  if (type === 'add') return [['green', clip(stringifyJson(after))]];
  if (type === 'remove') return [['red', clip(stringifyJson(before))]];
  const [was, is] = clipPair(stringifyJson(before), stringifyJson(after));
  return [type === 'reorder' ? 'order ' : '', ['red', was], ' → ', ['green', is]];
}

function clip(text: string, from = 0): string {
  return `${from > 0 ? '…' : ''}${text.slice(from, from + LONGEST_VALUE)}${text.length > from + LONGEST_VALUE ? '…' : ''}`;
}

/** Long values are cut around the place where they first differ. */
function clipPair(before: string, after: string): [string, string] {
  let same = 0;
  while (same < before.length && before[same] === after[same]) same++;
  const from = Math.max(before.length, after.length) > LONGEST_VALUE ? Math.max(same - 40, 0) : 0;
  return [clip(before, from), clip(after, from)];
}

async function textLines(before: string, after: string): Promise<Line[]> {
  const { structuredPatch } = await import('diff');
  const patch = structuredPatch('', '', before, after, undefined, undefined, { context: 2, maxEditLength: 2000 });
  if (!patch)
    return [
      [['dim', `        ${before.split('\n').length} lines → ${after.split('\n').length} lines, mostly different`]],
    ];
  const lines = patch.hunks.flatMap((hunk): Line[] => [
    [['cyan', `        @@ line ${hunk.newStart}`]],
    ...hunk.lines.map((line): Line => [
      '        ',
      [line.startsWith('+') ? 'green' : line.startsWith('-') ? 'red' : 'dim', clip(line)],
    ]),
  ]);
  const rest = lines.length - MOST_TEXT_LINES;
  return rest > 0 ? [...lines.slice(0, MOST_TEXT_LINES), [['dim', `        … and ${rest} more lines`]]] : lines;
}

import { structuredPatch } from 'diff';
import { useMemo } from 'preact/hooks';
import { visible } from '../lib/text.ts';
import { More, useFirst } from '../ui/more.tsx';

function linesOf(before: string, after: string): string[] {
  const patch = structuredPatch('', '', before, after, undefined, undefined, { context: 2, maxEditLength: 2000 });
  const signed = (sign: string, text: string) => text.split('\n').map((line) => sign + line);
  const hunks = patch?.hunks ?? [{ newStart: 1, lines: [...signed('-', before), ...signed('+', after)] }];
  return hunks.flatMap(({ newStart, lines }) => [`@@ line ${newStart}`, ...lines]);
}

export function TextDiff({ before, after }: { before: string; after: string }) {
  const [lines, rest] = useFirst(
    useMemo(() => linesOf(before, after), [before, after]),
    60,
  );
  return (
    <div class="text-diff">
      <pre>
        {lines.map((line) => {
          const Tag = line.startsWith('+') ? 'ins' : line.startsWith('-') ? 'del' : 'span';
          return <Tag>{`${visible(line)}\n`}</Tag>;
        })}
      </pre>
      <More {...rest} />
    </div>
  );
}

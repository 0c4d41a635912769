/** GitHub refuses a comment of more than 65,536 characters. */
const LONGEST_BLOCK = 28_000;

export interface Report {
  /** The line that names the cluster and the app, and the result's lines, of which the last is the summary. */
  readonly heading: string | undefined;
  readonly lines: readonly string[];
  readonly problems: readonly string[];
  readonly failed: boolean;
}

/** A comment for a pull request. Text from manifests goes only into code, where it can neither render nor mention. */
export function markdown({ heading, lines, problems, failed }: Report): string {
  const body = failed ? lines : lines.slice(0, -1);
  const parts = [
    `### trueup: ${failed ? (lines.length > 0 && !problems.some((line) => line.includes('nothing was written')) ? 'the plan is incomplete' : 'the plan was refused') : (lines.at(-1) ?? '').replace(/[\\`*_<[@#]/g, '\\$&')}`,
    heading && `${fenceFor(heading, 1)} ${heading} ${fenceFor(heading, 1)}`,
    problems.length > 0 && block('text', problems),
    body.length > 0 && block('diff', body.map(signFirst)),
  ];
  return `${parts.filter(Boolean).join('\n\n')}\n`;
}

/** GitHub colours a diff by each line's first character, and takes `!` for a change. */
function signFirst(line: string): string {
  return line.replace(
    /^( {4}| {8}|)([-+~])/,
    (_, indent: string, sign: string) => (sign === '~' ? '!' : sign) + indent,
  );
}

function block(language: string, lines: readonly string[]): string {
  let size = 0;
  const shown = lines.filter((line) => (size += line.length + 1) <= LONGEST_BLOCK);
  const text = [
    ...shown,
    ...(shown.length < lines.length ? [`… and ${lines.length - shown.length} more lines`] : []),
  ].join('\n');
  const fence = fenceFor(text, 3);
  return `${fence}${language}\n${text}\n${fence}`;
}

function fenceFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), least));
}

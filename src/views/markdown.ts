import type { Problem } from '../base/errors.ts';
import { plainProblemLines } from './problems.ts';
import { plainText } from './text.ts';

/** GitHub refuses a comment of more than 65,536 characters. */
const LONGEST_BLOCK = 28_000;

/** The line that names the cluster and the app, and the result's lines, of which the last is the summary. */
export interface Report {
  heading?: string;
  readonly lines: string[];
}

/**
 * A comment for a pull request. Text from manifests goes only into code, where it can neither render nor mention.
 * `room` is the most characters of such text.
 */
export function markdown(
  { heading, lines }: Report,
  errors: readonly Problem[],
  warnings: readonly Problem[],
  room = Infinity,
): string {
  const longest = Math.min(LONGEST_BLOCK, room / (errors.length + warnings.length > 0 ? 2 : 1));
  const failed = errors.length > 0;
  const problems = [
    ...errors.flatMap((error) => plainProblemLines(error, 'error')),
    ...warnings.flatMap((warning) => plainProblemLines(warning, 'warning')),
  ];
  const body = failed ? lines : lines.slice(0, -1);
  const isRefused =
    lines.length === 0 || errors.some(({ code }) => code === 'PlanRefused' || code === 'FleetIncomplete');
  const failure = isRefused ? 'the plan was refused' : 'the plan is incomplete';
  const parts = [
    `### trueup: ${failed ? failure : (lines.at(-1) ?? '').replace(/[\\`*_<[@#]/g, '\\$&')}`,
    heading && `${fenceFor(heading, 1)} ${heading} ${fenceFor(heading, 1)}`,
    problems.length > 0 && block('text', problems.map(plainText), longest),
    body.length > 0 && block('diff', body.map(signFirst), longest),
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

function block(language: string, lines: readonly string[], longest: number): string {
  let size = 0;
  const shown = lines.filter((line) => (size += line.length + 1) <= longest);
  if (shown.length < lines.length) shown.push(`… and ${lines.length - shown.length} more lines`);
  const text = shown.join('\n');
  const fence = fenceFor(text, 3);
  return `${fence}${language}\n${text}\n${fence}`;
}

function fenceFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length + 1), least));
}

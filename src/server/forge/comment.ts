// The text of a pull request's comment. Pure.

import { byText, plural } from '../../base/collections.ts';
import type { FittedMarkdown } from '../options.ts';

const OUTCOMES = ['failed', 'changed', 'unchanged'] as const;

export interface CommentSection {
  readonly app: string;
  readonly outcome: (typeof OUTCOMES)[number];
  readonly text: FittedMarkdown;
}

/** GitHub refuses more than 65,536 characters, and the others allow more. */
const LONGEST_COMMENT = 65_000;
const MAX_SECTIONS = 50;

/** The first line, by which the comment is found again. `owner` is made of Kubernetes names. */
export function markerOf(owner: string): string {
  return `<!-- trueup.dev/v1 plan ${owner} -->`;
}

/** Failures come first, and Apps with no change last, since those at the end may not fit. */
export function commentOf(owner: string, sections: readonly CommentSection[]): string {
  if (sections.length === 0) return `${markerOf(owner)}\n\n### trueup: No App in \`${owner}\` is touched.`;
  const sorted = sections.toSorted(byText(({ outcome, app }) => `${OUTCOMES.indexOf(outcome)} ${app}`));
  const fitted = (count: number, room: number): string => {
    const rest = sorted.length - count;
    const texts = sorted.slice(0, count).map(({ text }) => text(room).trim());
    return [markerOf(owner), ...texts, ...(rest > 0 ? [`… and ${plural(rest, 'more App')}.`] : [])].join('\n\n');
  };
  // The room shrinks for all alike, so the longest plans are cut and the short ones stay whole.
  for (let [count, room] = [Math.min(sorted.length, MAX_SECTIONS), LONGEST_COMMENT]; ;) {
    const text = fitted(count, room);
    if (text.length <= LONGEST_COMMENT) return text;
    if (room > 500) room *= 0.7;
    else count--;
  }
}

import type { Change } from '../engine/index.ts';

/**
 * How much of each change is shown.
 * - `summary`: one line.
 * - `folded`: as `clipped`, but in a long diff the objects with the most changes get one line for all their fields.
 * - `clipped`: the first fields, the first lines of a text, and the start of a long value.
 * - `full`: everything.
 */
export type Detail = 'summary' | 'folded' | 'clipped' | 'full';

/** How a front end shows changes. The command line's words name its flags. */
export interface Layout {
  readonly detail: Detail;
  readonly notesOf: (change: Change) => readonly string[];
  /** Ends a line that counts what was clipped. */
  readonly afterClipped: string;
  /** Ends a line that stands for folded fields. */
  readonly afterFolded: string;
}

export function plainLayout(detail: Detail = 'clipped'): Layout {
  return { detail, notesOf: ({ notes }) => notes, afterClipped: '', afterFolded: '' };
}

import type { Hints } from './types.ts';

export const sync: Hints = {
  SourceTooLarge: ({ hint = '' }) => ({ hint: hint.replace('sync from git', 'use --git') }),
};

import type { Hints } from './types.ts';

export const sync: Hints = {};

import type { Hints } from './types.ts';

export const sources: Hints = {};

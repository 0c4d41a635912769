import type { Hints } from './types.ts';

export const compose: Hints = {};

import type { Hints } from './types.ts';

export const state: Hints = {};

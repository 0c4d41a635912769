import type { Hints } from './types.ts';

export const hub: Hints = {};

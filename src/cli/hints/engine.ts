import type { Hints } from './types.ts';

export const engine: Hints = {};

import type { Hints } from './types.ts';

export const objects: Hints = {};

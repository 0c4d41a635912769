import type { Hints } from './types.ts';

export const sandbox: Hints = {};

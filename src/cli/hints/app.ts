import type { Hints } from './types.ts';

export const app: Hints = {};

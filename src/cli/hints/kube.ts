import type { Hints } from './types.ts';

export const kube: Hints = {};

import type { Hints } from './types.ts';

export const importing: Hints = {
  ContentsUnknown: 'import from the cluster, or pass --checkout with a clone of the repository',
  ServiceAccountNeeded: ({ hint }) => ({ hint: `${hint} with --service-account` }),
};

import type { Hints } from './types.ts';

export const compose: Hints = {
  ClusterScopedKind: ({ message }) => ({ message: `${message} with --namespace` }),
};

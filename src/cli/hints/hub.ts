import type { Hints } from './types.ts';

export const hub: Hints = {
  AccountLeftBehind: '--member-context removes it too',
  ClusterIsHub: 'name the hub with --context',
  PluginEnvNotAllowed: ({ message }) => ({ message: `${message}, which --allow-exec-env does not list` }),
  PluginNotAllowed: ({ message }) => ({ message: `${message}, which --allow-exec does not list` }),
  UnrestrictedHub: '--resource narrows that to what you propagate',
};

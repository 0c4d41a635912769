import type { Hints } from './types.ts';

export const hub: Hints = {
  AccountLeftBehind: 'pass --member-context to remove the ServiceAccount too',
  ClusterIsHub: 'name the hub with --context',
  PluginEnvNotAllowed: ({ message }) => ({ message: `${message}, which --allow-exec-env does not list` }),
  PluginNotAllowed: ({ message }) => ({ message: `${message}, which --allow-exec does not list` }),
  UnrestrictedHub: 'pass --resource to limit the hub to the resources that you propagate',
};

import type { Hints } from './types.ts';

export const kube: Hints = {
  ImpersonationNeedsUser: 'add --as NAME',
  NoCluster: ({ hint }) => ({
    hint: `${hint}; choose one with --context or KUBECONFIG, or start a local cluster with \`trueup sandbox up\``,
  }),
};

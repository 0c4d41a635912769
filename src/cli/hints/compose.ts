import type { Hints } from './types.ts';

export const compose: Hints = {
  ClusterScopedKind: ({ message }) => ({ message: `${message} with --namespace` }),
  HookHostNotFound: ({ message }) => {
    const host = URL.parse(/https?:\/\/[^\s/]+/.exec(message)?.[0] ?? '')?.hostname ?? 'NAME';
    return { message: `${message}; outside the cluster, pass --hook-host ${host}=HOST:PORT` };
  },
  NoControllers: 'kubectl get cc,dec -o yaml | trueup install controller -f -',
  RelatedKindsUnknown: 'name them with --related, such as --related configmaps',
  WebhookUnreachable: 'pass --webhook-url with an address of this machine and --webhook-listen :PORT, or --no-webhooks',
};

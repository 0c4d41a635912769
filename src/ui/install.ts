import { SECRETS } from '../kube/resource.ts';
import type { PolicyRule } from '../runtime/index.ts';

/** What a server needs for the web view: to act as whoever signs in, and to store the key of the sessions. */
export function uiRules(namespace: string): PolicyRule[] {
  return [
    ...['users', 'groups'].map((plural) => ({
      resource: { group: '', plural },
      namespace: '',
      verbs: ['impersonate'],
    })),
    { resource: SECRETS, namespace, verbs: ['create'] },
  ];
}

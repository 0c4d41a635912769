// The manifests that run a hub inside its cluster. Pure.

import { withSchemaDigest } from '../engine/index.ts';
import { CRDS, EVENTS, NAMESPACES, SECRETS } from '../kube/resource.ts';
import type { KubeObject } from '../objects/types.ts';
import { leaseRules, manifestsFor, parseGroupResource, READ_VERBS, type PolicyRule } from '../runtime/index.ts';
import { hubCrds } from './api/crds.ts';
import { FEDERATED_OBJECTS, HUB_KINDS } from './api/types.ts';
import { HUB_NAME } from './identity.ts';

interface HubInstallation {
  readonly namespace: string;
  readonly image: string | undefined;
  readonly flags: readonly string[];
  /** The resources that may be propagated, besides a workload's followers. Empty means all. */
  readonly resources: readonly PolicyRule['resource'][];
}

const CLAIMS = parseGroupResource('persistentvolumeclaims');
const FOLLOWERS = [CLAIMS, ...['configmaps', 'secrets', 'serviceaccounts'].map(parseGroupResource)];

export function hubCrdManifests(): KubeObject[] {
  return hubCrds().map(withSchemaDigest);
}

export function hubManifests({ namespace, image, flags, resources }: HubInstallation): KubeObject[] {
  const anywhere = (verbs: string[], ...kinds: readonly PolicyRule['resource'][]): PolicyRule[] =>
    kinds.map((resource) => ({ resource, namespace: '', verbs }));
  const subresourceOf =
    (subresource: string) =>
    ({ group, plural }: PolicyRule['resource']) => ({ group, plural: `${plural}/${subresource}` });
  // The hub updates a source only to add or remove its finalizer.
  const sources = resources.length > 0 ? [...resources, ...FOLLOWERS] : [{ group: '*', plural: '*' }];
  const rules = [
    ...anywhere([...READ_VERBS, 'update'], ...sources),
    ...anywhere(READ_VERBS, ...HUB_KINDS, NAMESPACES),
    ...anywhere(['create', 'update', 'delete'], ...FEDERATED_OBJECTS),
    ...anywhere(
      ['update'],
      ...[...HUB_KINDS, ...resources, ...(resources.length > 0 ? [CLAIMS] : [])].map(subresourceOf('status')),
      ...sources.filter(({ group }) => group !== '*').map(subresourceOf('finalizers')),
    ),
    ...anywhere(['create', 'patch'], EVENTS),
    ...anywhere(['get'], CRDS),
    { resource: SECRETS, namespace, verbs: ['create'] },
    ...leaseRules(namespace, HUB_NAME),
  ];
  const args = ['hub', ...flags, `--namespace=${namespace}`, '--leader-elect'];
  return [
    ...hubCrdManifests(),
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    ...manifestsFor({ name: HUB_NAME, namespace, image, args, rules }),
  ];
}

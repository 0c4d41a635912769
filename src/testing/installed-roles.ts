// Lets a test run controllers with no more rights than `trueup install controller` would give them.

import { randomUUID } from 'node:crypto';
import { CONFIGURATIONS } from '../compose/admission/webhooks.ts';
import type { StartControllerOptions } from '../compose/in-process/start-options.ts';
import { controllerRules } from '../compose/rbac.ts';
import type { Admission } from '../compose/admission/define.ts';
import type { Controller } from '../compose/in-process/define.ts';
import { definedBy } from '../compose/in-process/launch.ts';
import { withSchemaDigest } from '../engine/index.ts';
import { LEASES, NAMESPACES } from '../kube/resource.ts';
import type { KubeObject } from '../objects/types.ts';
import { manifestsFor, RBAC, type PolicyRule } from '../runtime/index.ts';

/** The CRDs and roles of an installation, and the user that they are for. */
export function installedRoles(
  controllers: readonly (Controller | Admission)[],
  { namespace, serverSideApply = false, leaderElect }: StartControllerOptions,
): { objects: KubeObject[]; user: string } {
  const { definitions, admission } = definedBy(controllers);
  const account = { name: `trueup-test-${randomUUID().slice(0, 8)}`, namespace: 'default' };
  const options = { namespace, usesServerSideApply: serverSideApply, related: [], warn: () => {} };
  // Outside a cluster, the process's own objects have other names than an installation's roles allow.
  const own = [
    ...(leaderElect || admission.length > 0 ? [LEASES] : []),
    ...(admission.length > 0 ? Object.values(CONFIGURATIONS) : []),
  ];
  const rules: PolicyRule[] = [
    ...controllerRules(definitions, true, options),
    ...own.map((resource) => ({ resource, namespace: '', verbs: ['*'] })),
    ...(admission.length > 0 ? [{ resource: NAMESPACES, namespace: '', verbs: ['get'] }] : []),
  ];
  const roles = manifestsFor({ ...account, image: undefined, args: [], rules }).filter(({ apiVersion }) =>
    apiVersion.startsWith(RBAC),
  );
  return {
    objects: [...definitions.flatMap(({ crds }) => crds).map(withSchemaDigest), ...roles],
    user: `system:serviceaccount:${account.namespace}:${account.name}`,
  };
}

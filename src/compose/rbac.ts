// The RBAC rules that a process needs in order to run some controllers.

import type { Problem } from '../base/errors.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import { CONFIG_MAPS, CRDS, EVENTS, NAMESPACES, SECRETS } from '../kube/resource.ts';
import { splitApiVersion } from '../objects/identity.ts';
import { READ_VERBS, type PolicyRule } from '../runtime/index.ts';
import { keepsRevisions, type ControllerDefinition } from './definition.ts';
import { COMPOSITES, CONTROLLER_REVISIONS, DECORATORS } from './metacontroller/api.ts';

export interface ControllerRulesOptions {
  /** The only namespace that the process works in. */
  readonly namespace?: string | undefined;
  readonly usesServerSideApply: boolean;
  /** The resources that customize webhooks ask for. */
  readonly related: readonly PolicyRule['resource'][];
  readonly warn: (warning: Problem) => void;
}

/** Claims, and the one built-in kind that owns claims. */
const NAMESPACED_DATA = [
  { group: '', plural: 'persistentvolumeclaims' },
  { group: 'apps', plural: 'statefulsets' },
];
const CLUSTER_DATA = [{ group: '', plural: 'persistentvolumes' }, CRDS];

export function controllerRules(
  definitions: readonly ControllerDefinition[],
  runsFiles: boolean,
  options: ControllerRulesOptions,
): PolicyRule[] {
  const { namespace = '', related } = options;
  const controllerKinds = runsFiles ? [] : [COMPOSITES, DECORATORS];
  return [
    { resource: EVENTS, namespace, verbs: ['create', 'patch'] },
    ...controllerKinds.flatMap(({ group, plural }) => [
      { resource: { group, plural }, namespace: '', verbs: READ_VERBS },
      ...(namespace ? [] : [{ resource: { group, plural: `${plural}/status` }, namespace: '', verbs: ['update'] }]),
    ]),
    ...related.map((resource) => ({ resource, namespace, verbs: ['list', 'watch'] })),
    ...definitions.flatMap((one) => [...reconcileRules(one, options), ...guardRules(one, options)]),
  ];
}

function reconcileRules(
  definition: ControllerDefinition,
  { namespace = '', usesServerSideApply, related, warn }: ControllerRulesOptions,
): PolicyRule[] {
  const { kind, name, parents, children, access } = definition;
  const isComposite = kind === 'CompositeController';
  const on = ({ apiVersion, resource }: KindRule, verbs: readonly string[], subresource = ''): PolicyRule => ({
    resource: { group: splitApiVersion(apiVersion).group, plural: resource + subresource },
    namespace,
    verbs,
  });
  if (!access.related && related.length === 0)
    warn({ code: 'RelatedKindsUnknown', message: `only the customize hook of ${name} knows which kinds it reads` });
  const { extra = [] } = access;
  const mayGrant = extra.some(({ verbs }) => verbs.includes('bind') || verbs.includes('escalate'));
  if (!mayGrant && children.some(({ apiVersion }) => apiVersion.startsWith('rbac.')))
    warn({
      code: 'PrivilegeEscalation',
      message: `${name} makes roles or bindings, and can grant only the rights that you give it as well`,
    });

  const parentRules = parents.flatMap((rule) => [
    on(rule, [...READ_VERBS, ...(!isComposite || access.finalizer ? ['update'] : [])]),
    on(rule, ['update'], '/status'),
    // The admission plugin OwnerReferencesPermissionEnforcement asks for this in order to set blockOwnerDeletion.
    ...(children.length > 0 ? [on(rule, ['update'], '/finalizers')] : []),
  ]);
  const childRules = children.map((rule) => {
    // A composite also updates a child in order to adopt or release it.
    const updates = isComposite || (rule.method !== 'OnDelete' && !usesServerSideApply);
    const changes = [...(updates ? ['update'] : []), ...(usesServerSideApply ? ['patch'] : [])];
    return on(rule, [...READ_VERBS, 'create', 'delete', ...changes]);
  });
  return [
    ...parentRules,
    ...childRules,
    ...(keepsRevisions(definition)
      ? [{ resource: CONTROLLER_REVISIONS, namespace, verbs: [...READ_VERBS, 'create', 'update', 'delete'] }]
      : []),
    ...(access.related ?? []).map((rule) => on(rule, ['list', 'watch'])),
    ...access.credentials.map((ref) => ({
      resource: ref.kind === 'Secret' ? SECRETS : CONFIG_MAPS,
      namespace: ref.namespace,
      name: ref.name,
      verbs: READ_VERBS,
    })),
    ...extra.map((rule) => ({ ...rule, namespace: rule.namespace || namespace })),
  ];
}

/** What the guards read: whether a Namespace is protected, and whether deleting a child would take data along. */
function guardRules(
  { name, children }: ControllerDefinition,
  { namespace = '', warn }: ControllerRulesOptions,
): PolicyRule[] {
  const namespaces = namespace
    ? { resource: NAMESPACES, namespace, name: namespace, verbs: ['get'] }
    : { resource: NAMESPACES, namespace, verbs: READ_VERBS };
  if (children.length === 0) return [namespaces];
  const listed: PolicyRule['resource'][] = [...NAMESPACED_DATA, ...(namespace ? [] : CLUSTER_DATA)];
  const container = [NAMESPACES, CRDS].find((kind) =>
    children.some((rule) => rule.resource === kind.plural && splitApiVersion(rule.apiVersion).group === kind.group),
  );
  if (container && !namespace) {
    listed.push({ group: '*', plural: '*' });
    warn({
      code: 'PrivilegeEscalation',
      message: `${name} may list every kind, Secrets included, to see what a ${container.kind} holds before deleting it`,
      hint: `without that rule, the controller keeps each ${container.kind} unless data loss is allowed for the kind`,
    });
  }
  return [namespaces, ...listed.map((resource) => ({ resource, namespace, verbs: ['list'] }))];
}

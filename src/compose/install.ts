// The manifests that run controllers inside a cluster. Pure.

import type { Problem } from '../base/errors.ts';
import { withSchemaDigest } from '../engine/resource/ensure.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import { CONFIG_MAPS, EVENTS, NAMESPACES, SECRETS } from '../kube/resource.ts';
import { splitApiVersion } from '../objects/identity.ts';
import type { KubeObject } from '../objects/types.ts';
import { leaseRules, manifestsFor, READ_VERBS, type PolicyRule } from '../runtime/install.ts';
import { keepsRevisions, type ControllerDefinition } from './definition.ts';
import { COMPOSITES, CONTROLLER_REVISIONS, DECORATORS, metacontrollerCrds } from './metacontroller/api.ts';

export interface ControllerInstallation {
  readonly definitions: readonly ControllerDefinition[];
  /** What the Pod runs, by relative path. With none, it runs the controllers that are in the cluster. */
  readonly files: ReadonlyMap<string, string>;
  /** The paths among `files` to pass to `-f`. */
  readonly entries: readonly string[];
  readonly name: string;
  readonly installNamespace: string;
  /** The only one that it works in. */
  readonly namespace: string | undefined;
  readonly leaseName: string;
  readonly usesServerSideApply: boolean;
  /** Kinds that customize webhooks ask for. */
  readonly related: readonly PolicyRule['resource'][];
  readonly flags: readonly string[];
  readonly image: string | undefined;
  readonly warn: (warning: Problem) => void;
}

const FOLDER = '/etc/trueup/controllers';

/** A process that runs files needs none of Metacontroller's kinds, so an installation of those is left alone. */
export function crdsFor(definitions: readonly ControllerDefinition[], runsFiles: boolean): KubeObject[] {
  const ours = metacontrollerCrds().filter(
    ({ metadata }) =>
      !runsFiles || (metadata.name.startsWith(CONTROLLER_REVISIONS.plural) && definitions.some(keepsRevisions)),
  );
  const all = [...definitions.flatMap(({ crds }) => crds).map(withSchemaDigest), ...ours];
  return [...new Map(all.map((crd) => [crd.metadata.name, crd])).values()];
}

export function controllerManifests(installation: ControllerInstallation): KubeObject[] {
  const { definitions, files, entries, name, installNamespace, namespace, leaseName, flags, image, warn } =
    installation;
  if (definitions.length === 0)
    warn({
      message: 'no controller is given, so the roles let none run',
      hint: 'kubectl get cc,dec -o yaml | trueup install controller -f -',
    });
  const rights = [
    ...leaseRules(installNamespace, leaseName),
    { resource: EVENTS, namespace: namespace ?? '', verbs: ['create', 'patch'] },
    ...(files.size > 0 ? [] : [COMPOSITES, DECORATORS]).flatMap((resource): PolicyRule[] => [
      { resource, namespace: '', verbs: READ_VERBS },
      ...(namespace
        ? []
        : [{ resource: { ...resource, plural: `${resource.plural}/status` }, namespace: '', verbs: ['update'] }]),
    ]),
    ...installation.related.map((resource) => ({ resource, namespace: namespace ?? '', verbs: ['list', 'watch'] })),
    ...definitions.flatMap((definition) => rightsOf(definition, installation)),
  ];
  // A ConfigMap's keys cannot have folders.
  const items = [...files.keys()].map((path, index) => ({ key: `${index}-${path.replace(/[^\w.-]/g, '_')}`, path }));
  const code = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name, namespace: installNamespace },
    data: Object.fromEntries(items.map(({ key, path }) => [key, files.get(path)])),
  };
  const args = [
    'controller',
    ...flags,
    ...entries.map((path) => `--filename=${FOLDER}/${path}`),
    ...(files.size > 0 ? ['--watch'] : []),
    '--leader-elect',
    `--leader-election-id=${leaseName}`,
  ];
  const volumes =
    files.size > 0 ? [{ mountPath: FOLDER, volume: { name: 'controllers', configMap: { name, items } } }] : [];
  return [
    ...crdsFor(definitions, files.size > 0),
    ...(namespace ? [] : [{ apiVersion: 'v1', kind: NAMESPACES.kind, metadata: { name: installNamespace } }]),
    ...(files.size > 0 ? [code] : []),
    ...manifestsFor({ name, namespace: installNamespace, image, args, rules: rights, volumes }),
  ];
}

function rightsOf(
  definition: ControllerDefinition,
  { namespace = '', usesServerSideApply, related, warn }: ControllerInstallation,
): PolicyRule[] {
  const { kind, name, parents, children, access: needs } = definition;
  const isComposite = kind === 'CompositeController';
  const on = ({ apiVersion, resource }: KindRule, verbs: readonly string[], subresource = ''): PolicyRule => ({
    resource: { group: splitApiVersion(apiVersion).group, plural: resource + subresource },
    namespace,
    verbs,
  });
  if (!needs.related && related.length === 0)
    warn({
      message: `only the customize hook of ${name} knows which kinds it reads`,
      hint: 'name them with --related, such as --related configmaps',
    });
  if (children.some(({ apiVersion }) => apiVersion.startsWith('rbac.')))
    warn({ message: `${name} makes roles or bindings, and can grant only the rights that you give it as well` });

  const parentRights = parents.flatMap((rule) => [
    on(rule, [...READ_VERBS, ...(!isComposite || needs.finalizer ? ['update'] : [])]),
    on(rule, ['update'], '/status'),
    // Where owner references are policed, this is what it takes to set blockOwnerDeletion.
    ...(children.length > 0 ? [on(rule, ['update'], '/finalizers')] : []),
  ]);
  const childRights = children.map((rule) => {
    // A composite also updates in order to adopt and to release.
    const updates = isComposite || (rule.method !== 'OnDelete' && !usesServerSideApply);
    return on(rule, [
      ...READ_VERBS,
      'create',
      'delete',
      ...(updates ? ['update'] : []),
      ...(usesServerSideApply ? ['patch'] : []),
    ]);
  });
  return [
    ...parentRights,
    ...childRights,
    ...(keepsRevisions(definition)
      ? [{ resource: CONTROLLER_REVISIONS, namespace, verbs: [...READ_VERBS, 'create', 'update', 'delete'] }]
      : []),
    ...(needs.related ?? []).map((rule) => on(rule, ['list', 'watch'])),
    ...needs.credentials.map((ref) => ({
      resource: ref.kind === 'Secret' ? SECRETS : CONFIG_MAPS,
      namespace: ref.namespace,
      name: ref.name,
      verbs: READ_VERBS,
    })),
  ];
}

// One call of a hook with no cluster, on objects that stand for the cluster's. `controller render` and tests use it.

import { describeRef, TrueupError, type Problem } from '../base/errors.ts';
import type { KindRule } from '../kube/kind-resolver.ts';
import { STANDARD_VERBS, type Resource } from '../kube/resource.ts';
import { isClusterScoped } from '../objects/cluster-scoped.ts';
import { at, stringAt } from '../objects/data/values.ts';
import { CRD, kindKey, kindKeyOf, pluralOf, splitApiVersion } from '../objects/identity.ts';
import { foldStringData } from '../objects/normalise.ts';
import type { KubeObject } from '../objects/types.ts';
import { invalidController, type ControllerDefinition, type HookContext } from './definition.ts';
import { credentialIn } from './hooks/credentials.ts';
import { parseHookResponse, type HookResponse } from './hooks/response.ts';
import { desiredChildren } from './reconcile/desired.ts';
import { callCustomizeHook, matchesRelatedRule } from './related.ts';

export interface OfflineSync {
  readonly parent: KubeObject;
  /** All that the cluster would hold. */
  readonly objects: readonly KubeObject[];
  /** Whether an object of a child's kind is this parent's. */
  readonly isChild: (object: KubeObject, isRelated: boolean) => boolean;
  readonly resolve: (rule: KindRule) => Resource;
  readonly finalizing: boolean;
  readonly hosts: HookContext['hosts'];
  readonly signal: AbortSignal;
}

const PLACEHOLDER_UID = '00000000-0000-0000-0000-000000000000';
/** The built-in kinds whose capitals cannot be derived from their plural. */
const COMPOUND_KINDS =
  'ConfigMap ServiceAccount PersistentVolume PersistentVolumeClaim ResourceQuota LimitRange PodTemplate ReplicationController Endpoints EndpointSlice StatefulSet DaemonSet ReplicaSet ControllerRevision CronJob HorizontalPodAutoscaler PodDisruptionBudget NetworkPolicy IngressClass StorageClass PriorityClass RuntimeClass ClusterRole RoleBinding ClusterRoleBinding CustomResourceDefinition MutatingWebhookConfiguration ValidatingWebhookConfiguration APIService';

/** The object as an admission hook gets it. `namespace` is for one that names none. */
export function asSent(object: KubeObject, resolve: OfflineSync['resolve'], namespace: string): KubeObject {
  const { namespaced } = resolve({ ...object, resource: '' });
  const sent = { ...object, metadata: { ...(namespaced && { namespace }), ...object.metadata } };
  if (kindKeyOf(sent) === 'Secret') foldStringData(sent);
  return sent;
}

/** The object with all that a server would add to it. */
export function asStored(object: KubeObject, resolve: OfflineSync['resolve'], namespace: string): KubeObject {
  const sent = asSent(object, resolve, namespace);
  return { ...sent, metadata: { uid: PLACEHOLDER_UID, generation: 1, ...sent.metadata } };
}

/** Neither the result nor an error has been scrubbed of Secret values. */
export async function syncOffline(
  definition: ControllerDefinition,
  { parent, objects, isChild, resolve, finalizing, hosts, signal }: OfflineSync,
): Promise<HookResponse & { problems: Problem[] }> {
  const ofKind = (kind: string): KubeObject[] =>
    objects.filter((object) => kindKeyOf(object) === kind && object !== parent);
  const named = (kind: string, namespace: string | undefined, name: string): KubeObject | undefined =>
    ofKind(kind).find(({ metadata }) => metadata.name === name && metadata.namespace === namespace);
  const credential: HookContext['credential'] = async (ref, key) => {
    const value = credentialIn(named(ref.kind, ref.namespace, ref.name), key);
    if (value !== undefined) return value;
    throw new TrueupError({
      code: 'NotFound',
      message: `the hook needs the key ${key} of ${describeRef({ ...ref, group: '' })}, which is in none of the files`,
    });
  };
  const hooks = definition.hooks({ signal, hosts, credential });
  const hook = finalizing ? hooks.finalize : hooks.sync;
  if (!hook)
    throw invalidController(`the controller ${definition.name} has no ${finalizing ? 'finalize' : 'sync'} hook`);

  const relatedRules = hooks.customize
    ? await callCustomizeHook(hooks.customize, parent, async (rule) => resolve(rule), signal)
    : [];
  const related = relatedRules.map((rule) => ({
    resource: rule.resource,
    objects: ofKind(kindKey(rule.resource)).filter((object) =>
      matchesRelatedRule(rule, object, (name) => named('Namespace', undefined, name)),
    ),
  }));
  const rules = definition.children.map((rule) => ({ ...rule, resource: resolve(rule) }));
  const isOwn = (object: KubeObject): boolean =>
    isChild(
      object,
      related.some((group) => group.objects.includes(object)),
    );
  const children = rules.map(({ resource }) => ({ resource, objects: ofKind(kindKey(resource)).filter(isOwn) }));
  const returned = await hook.call({ parent, children, related, finalizing }, signal);
  const response = parseHookResponse(returned, definition.kind, hook.isStrict);
  const { desired, unownable } = desiredChildren(definition, rules, parent, response.children);
  const problems = [...unownable, ...[...desired.values()].flatMap((child) => child.problems)];
  const accepted = [...desired.values()].map(({ object }) => object);
  return { ...response, problems, children: problems.length > 0 ? response.children : accepted };
}

/** With no server to ask, a kind is taken from a CRD or an object in the files, or else guessed from its plural. */
export function resourceFor(
  { apiVersion, resource: plural, kind: given }: KindRule,
  known: readonly KubeObject[],
): Resource {
  const groupVersion = splitApiVersion(apiVersion);
  const crd = known.find(
    (object) =>
      kindKeyOf(object) === CRD &&
      at(object, 'spec.group') === groupVersion.group &&
      (at(object, 'spec.names.plural') === plural || at(object, 'spec.names.kind') === given),
  );
  const singular = plural.replace(/ies$/, 'y').replace(/(ss)es$|s$/, '$1');
  const candidates = [...known.map(({ kind }) => kind), ...COMPOUND_KINDS.split(' ')];
  const kind =
    given ??
    stringAt(crd, 'spec.names.kind') ??
    candidates.find((other) => pluralOf(other) === plural) ??
    singular.replace(/^./, (first) => first.toUpperCase());
  const namespaced = crd
    ? at(crd, 'spec.scope') === 'Namespaced'
    : !isClusterScoped(kindKey({ ...groupVersion, kind }));
  return { ...groupVersion, kind, plural, namespaced, verbs: STANDARD_VERBS, hasStatus: true };
}

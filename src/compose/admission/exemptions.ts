// The requests that no hook gets. The API server is told of them, so that they pass even while the process is down.
// `whySkipped` says the same of a request that is reviewed with no cluster.

import { equal, omit } from '../../objects/data/values.ts';
import { isBuiltInGroup, splitApiVersion } from '../../objects/identity.ts';
import { matches, type LabelSelector } from '../../objects/selectors.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';
import type { AdmissionHook } from './hook.ts';
import type { Review } from './review.ts';

/** What tells the process's own requests, and its own objects, from others. */
export interface Self {
  readonly username: string;
  /** Set if people may be using the same credentials. Its writes are then those of these field managers. */
  readonly fieldManagers?: readonly string[] | undefined;
  /** In a cluster: the Service, whose name the Deployment and everything else of the installation have too. */
  readonly service?: { readonly namespace: string; readonly name: string } | undefined;
  /** The only namespace that the process works in. */
  readonly namespace?: string | undefined;
}

interface MatchCondition {
  readonly name: string;
  readonly expression: string;
}

const NAMESPACE_NAME_LABEL = 'kubernetes.io/metadata.name';
/** The second holds the nodes' heartbeats. */
const SYSTEM_NAMESPACES = ['kube-system', 'kube-node-lease'];
/** Who empties a Namespace that is being deleted. */
const NAMESPACE_CONTROLLERS = [
  'system:serviceaccount:kube-system:namespace-controller',
  'system:kube-controller-manager',
];

/** A string or a list of strings is spelt in CEL as in JSON. */
const cel = (value: string | readonly string[]): string => JSON.stringify(value);
const field = (object: string, name: string, absent: string): string =>
  `${object}.metadata.?${name}.orValue(${absent})`;

/** An update that takes finalizers or owners away, as controllers and the garbage collector do, and changes nothing else. */
const RELEASE = [
  'request.operation == "UPDATE"',
  ['object', 'oldObject']
    .map((object) => `size(${field(object, 'finalizers', '[]')}) + size(${field(object, 'ownerReferences', '[]')})`)
    .join(' < '),
  ...['finalizers', 'ownerReferences'].map(
    (name) => `${field('object', name, '[]')}.all(item, item in ${field('oldObject', name, '[]')})`,
  ),
  ...['labels', 'annotations'].map((name) => `${field('object', name, '{}')} == ${field('oldObject', name, '{}')}`),
  'size(object) == size(oldObject)',
  'object.all(key, key == "metadata" || (key in oldObject && object[key] == oldObject[key]))',
].join(' && ');

export function namespaceSelectorFor(hook: AdmissionHook, { namespace, service }: Partial<Self>): LabelSelector {
  // No Pod needs a custom kind in order to start, so those are checked in the process's own namespace too.
  const own = service && service.namespace !== namespace && isBuiltIn(hook) ? [service.namespace] : [];
  return {
    ...hook.namespaceSelector,
    matchExpressions: [
      ...(hook.namespaceSelector?.matchExpressions ?? []),
      { key: NAMESPACE_NAME_LABEL, operator: 'NotIn', values: [...SYSTEM_NAMESPACES, ...own] },
      ...(namespace ? [{ key: NAMESPACE_NAME_LABEL, operator: 'In', values: [namespace] } as const] : []),
    ],
  };
}

export function matchConditionsFor(hook: AdmissionHook, self: Self): MatchCondition[] {
  const { operations, annotationSelector } = hook;
  const conditions = [{ name: 'not-own-write', expression: `!(${ownWrite(self)})` }];
  const exempt = (name: string, expression: string): unknown =>
    conditions.push({ name, expression: `!(${expression})` });
  if (operations.includes('UPDATE')) exempt('not-finalizer-removal', RELEASE);
  if (operations.includes('DELETE')) {
    const isDecided = `has(oldObject.metadata.deletionTimestamp) || request.userInfo.username in ${cel(NAMESPACE_CONTROLLERS)}`;
    exempt('not-already-being-deleted', `request.operation == "DELETE" && (${isDecided})`);
  }
  // The process lives among the objects that it checks, so its own are told by their names.
  if (self.service && self.service.namespace === self.namespace && isBuiltIn(hook)) {
    const { name } = self.service;
    const generated = 'object != null && object.?metadata.?generateName.orValue("")';
    const named = `request.?name.orValue("") in ${cel([name, 'kube-root-ca.crt'])} || request.?name.orValue("")`;
    exempt('not-own-object', [named, generated].map((text) => `${text}.startsWith(${cel(`${name}-`)})`).join(' || '));
  }
  if (annotationSelector) {
    const either = ['object', 'oldObject'].map((object) => `(${annotationsMatch(object, annotationSelector)})`);
    conditions.push({ name: 'annotation-selector', expression: either.join(' || ') });
  }
  return conditions;
}

function isBuiltIn({ rule }: AdmissionHook): boolean {
  return isBuiltInGroup(splitApiVersion(rule.apiVersion).group);
}

function ownWrite({ username, fieldManagers }: Self): string {
  const isUser = `request.userInfo.username == ${cel(username)}`;
  if (!fieldManagers) return isUser;
  // A deletion names no field manager. A controller's are of children, and unlike kubectl's they name the UID.
  const deletesChild = `request.options.?preconditions.?uid.hasValue() && ${field('oldObject', 'ownerReferences', '[]')}.exists(owner, owner.?controller.orValue(false))`;
  const isManaged = `request.options.?fieldManager.orValue("") in ${cel(fieldManagers)}`;
  return `${isUser} && request.operation != "CONNECT" && (request.operation == "DELETE" ? ${deletesChild} : ${isManaged})`;
}

function annotationsMatch(object: string, { matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const annotations = field(object, 'annotations', '{}');
  const equalities = Object.entries(matchLabels).map(([key, value]) => ({ key, operator: 'In', values: [value] }));
  const requirements = [...equalities, ...matchExpressions].map(({ key, operator, values }) => {
    const isSet = `${cel(key)} in ${annotations}`;
    const holds = operator.endsWith('In') ? `${isSet} && ${annotations}[${cel(key)}] in ${cel(values ?? [])}` : isSet;
    return operator === 'In' || operator === 'Exists' ? `(${holds})` : `!(${holds})`;
  });
  return [`${object} != null`, ...requirements].join(' && ');
}

/** Why the API server would not call the hook for a request of its kind. `namespace` is the one that the object is in. */
export function whySkipped(
  hook: AdmissionHook,
  request: Review,
  namespace: ObjectMeta | undefined,
): string | undefined {
  const { operation, object, oldObject } = request;
  const isSelected = (selector: LabelSelector | undefined, part: 'labels' | 'annotations'): boolean =>
    [object, oldObject].some((one) => one && matches(selector, one.metadata[part]));
  if (!hook.operations.includes(operation)) return `it does not take ${operation}`;
  if (namespace && SYSTEM_NAMESPACES.includes(namespace.name)) return `${namespace.name} is exempt`;
  if (namespace && !matches(hook.namespaceSelector, { ...namespace.labels, [NAMESPACE_NAME_LABEL]: namespace.name }))
    return 'its namespaceSelector does not match';
  if (!isSelected(hook.labelSelector, 'labels')) return 'its labelSelector does not match';
  if (!isSelected(hook.annotationSelector, 'annotations')) return 'its annotationSelector does not match';
  if (operation === 'DELETE' && (object.metadata.deletionTimestamp || namespace?.deletionTimestamp))
    return 'the object is being deleted already';
  return oldObject && isRelease(object, oldObject) ? 'the update only removes finalizers or owners' : undefined;
}

function isRelease(object: KubeObject, oldObject: KubeObject): boolean {
  const holdsOf = ({ metadata }: KubeObject): unknown[] => [
    ...(metadata.finalizers ?? []),
    ...(metadata.ownerReferences ?? []),
  ];
  const restOf = (one: KubeObject): unknown => [
    omit(one, ['metadata']),
    one.metadata.labels ?? {},
    one.metadata.annotations ?? {},
  ];
  const [holds, oldHolds] = [holdsOf(object), holdsOf(oldObject)];
  const isFewer = holds.length < oldHolds.length && holds.every((hold) => oldHolds.some((old) => equal(hold, old)));
  return isFewer && equal(restOf(object), restOf(oldObject));
}

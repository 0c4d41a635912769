// Turns a live object into its checkpoint entry. Pure.

import { sortedUnique } from '../../base/collections.ts';
import { valuesAt } from '../../objects/data/path.ts';
import { copyOf, isMap, mapAt, own, stringAt, type JsonObject } from '../../objects/data/values.ts';
import { dropAssignedFields, isTokenSecret } from '../../objects/exported.ts';
import { isBuiltInGroup, keyFor, kindKey, kindKeyOf, splitApiVersion } from '../../objects/identity.ts';
import { annotating, joinPatches, mergePatch, patchAt } from '../../objects/merging/merge-patch.ts';
import { SERVER_METADATA } from '../../objects/normalise.ts';
import { isSecret } from '../../objects/redact.ts';
import type { KubeObject } from '../../objects/types.ts';
import { APP_ANNOTATION, DIGEST_ANNOTATION, PART_OF_LABEL } from '../../objects/well-known.ts';
import {
  FORMER_OWNERS_ANNOTATION,
  MOVING_ANNOTATION,
  PAUSED_BEFORE,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
  type CheckpointEntry,
} from '../checkpoint.ts';
import type { StateRule } from '../policy/rules.ts';
import type { StateReader } from './reader.ts';

const UNSAVED_ANNOTATIONS = [
  APP_ANNOTATION,
  DIGEST_ANNOTATION,
  FORMER_OWNERS_ANNOTATION,
  MOVING_ANNOTATION,
  RESTORED_ANNOTATION,
  RESTORING_ANNOTATION,
];
/** A merge patch that removes what is not saved. That includes an app's marks, since the app's record stays behind. */
const NOT_SAVED = joinPatches(
  {
    metadata: Object.fromEntries([...SERVER_METADATA, 'namespace', 'ownerReferences'].map((field) => [field, null])),
    status: null,
  },
  annotating(Object.fromEntries(UNSAVED_ANNOTATIONS.map((mark) => [mark, null]))),
  patchAt(['metadata', 'labels', PART_OF_LABEL], null),
);

/** Whether a move or a restore paused the object. Such a pause is not part of the object's state. */
export function isPausedByUs({ metadata: { annotations = {} } }: KubeObject): boolean {
  const mark = annotations[MOVING_ANNOTATION] ?? annotations[RESTORING_ANNOTATION];
  return mark !== undefined && !mark.endsWith(PAUSED_BEFORE);
}

function carriedStatus({ status }: KubeObject, { status: fields }: StateRule): unknown {
  const picked = fields?.flatMap((path) => valuesAt(status, path).map((value) => patchAt(path, value)));
  const carried = picked ? joinPatches(...picked) : status;
  return isMap(carried) && Object.keys(carried).length === 0 ? undefined : carried;
}

/** The object without what its cluster has assigned to it, such as a Service's address or a ServiceAccount's token. */
export function withoutAssignedFields(object: KubeObject): KubeObject {
  // Any other Secret or ConfigMap has no such field, and may be large.
  const isData = (isSecret(object) && !isTokenSecret(object)) || object.kind === 'ConfigMap';
  if (isData || !isBuiltInGroup(splitApiVersion(object.apiVersion).group)) return object;
  const copy = copyOf(object);
  dropAssignedFields(copy);
  return copy;
}

/** Without its namespace. */
export function savedContentOf(live: KubeObject, rule: StateRule): KubeObject {
  const { pause } = rule;
  const isTransient = pause && (isPausedByUs(live) || pause.isInTransit !== undefined);
  const status = carriedStatus(live, rule);
  const unsaved = isTransient ? joinPatches(NOT_SAVED, pause.cleanup) : NOT_SAVED;
  const saved = mergePatch(withoutAssignedFields(live), unsaved, true) as KubeObject;
  return status === undefined ? saved : { ...saved, status };
}

/** The name of the ServiceAccount whose token the Secret holds. Kubernetes deletes such a Secret if that is missing. */
export function accountOf(object: KubeObject): string | undefined {
  return isTokenSecret(object) ? object.metadata.annotations?.['kubernetes.io/service-account.name'] : undefined;
}

function referencesOf(live: KubeObject, rule: StateRule): { kind: string; namespace?: string; name: string }[] {
  const declared = rule.references.flatMap(({ path, ...usual }) =>
    valuesAt(live, path).flatMap((value) => {
      const name = typeof value === 'string' ? value : stringAt(value, 'name');
      const group = stringAt(value, 'apiGroup') ?? splitApiVersion(stringAt(value, 'apiVersion') ?? '').group;
      const written = stringAt(value, 'kind');
      const kind = written ? kindKey({ group, kind: written }) : usual.kind;
      return name && kind ? { kind, namespace: stringAt(value, 'namespace') || usual.namespace, name } : [];
    }),
  );
  // Every namespace gets the account `default` by itself.
  const account = accountOf(live) ?? 'default';
  return account === 'default' ? declared : [...declared, { kind: 'ServiceAccount', name: account }];
}

/**
 * A cluster-scoped object's references are followed anywhere. Those of any other are followed in its own namespace,
 * and to the cluster-scoped kinds that the policy names. `outside` has the keys of the rest.
 */
export function checkpointEntryOf(
  live: KubeObject,
  rule: StateRule,
  { namespace: checkpointNamespace, rules }: Pick<StateReader, 'namespace' | 'rules'>,
): { entry: CheckpointEntry; outside: string[] } {
  const { uid = '', namespace: ownNamespace = '', ownerReferences = [] } = live.metadata;
  const isClusterScoped = (kind: string): boolean => rules.resourceOf(kind)?.namespaced === false;
  const relative = (namespace: string): string => (namespace === checkpointNamespace ? '' : namespace);

  const [references, outside]: [string[], string[]] = [[], []];
  for (const { kind, namespace = ownNamespace, name } of referencesOf(live, rule)) {
    const isFollowed = !ownNamespace || (isClusterScoped(kind) ? rules.isNamed(kind) : namespace === ownNamespace);
    (isFollowed ? references : outside).push(keyFor(kind, isClusterScoped(kind) ? '' : relative(namespace), name));
  }
  const namespace = relative(ownNamespace);
  const owners = ownerReferences.map((owner) =>
    namespace && !isClusterScoped(kindKeyOf(owner)) ? { ...owner, namespace } : owner,
  );
  const content = savedContentOf(live, rule);
  const entry = {
    object: namespace ? { ...content, metadata: { ...content.metadata, namespace } } : content,
    uid,
    ...(owners.length > 0 && { owners }),
    ...(references.length > 0 && { references: sortedUnique(references) }),
  };
  return { entry, outside };
}

/** A merge patch with the parts of the live object that are not saved, so that an overwrite keeps them. */
export function unsavedPartsOf(live: KubeObject): JsonObject {
  const picked = (map: string, names: readonly string[]): JsonObject =>
    Object.fromEntries(Object.entries(mapAt(live.metadata, map)).filter(([name]) => names.includes(name)));
  const unowned = mergePatch(live, { metadata: { ownerReferences: null } }) as KubeObject;
  return joinPatches(fieldsMissingFrom(withoutAssignedFields(unowned), unowned), {
    metadata: { labels: picked('labels', [PART_OF_LABEL]), annotations: picked('annotations', UNSAVED_ANNOTATIONS) },
  });
}

function fieldsMissingFrom(part: unknown, whole: JsonObject): JsonObject {
  const missing = Object.entries(whole).flatMap(([key, value]): [string, unknown][] => {
    if (own(part, key) === undefined) return [[key, value]];
    const inner = isMap(value) ? fieldsMissingFrom(own(part, key), value) : {};
    return Object.keys(inner).length > 0 ? [[key, inner]] : [];
  });
  return Object.fromEntries(missing);
}
